#include "rank.h"

#include <cstring>
#include <stdexcept>

#include "hccl/hccl_rank_graph.h"

namespace {

constexpr char TAG[] = "sample";

} // namespace

void Check(int status, const char *call)
{
    if (status != 0) {
        throw std::runtime_error(std::string(call, std::strcspn(call, "(")) + " returned " + std::to_string(status));
    }
}

Bytes Pattern(uint32_t first, size_t size)
{
    Bytes bytes(size);
    for (uint8_t &byte : bytes) {
        byte = first++;
    }
    return bytes;
}

void Upload(void *device, const Bytes &bytes)
{
    CHECK(aclrtMemcpy(device, bytes.size(), bytes.data(), bytes.size(), ACL_MEMCPY_HOST_TO_DEVICE));
}

void Expect(const char *what, const void *device, const Bytes &bytes)
{
    Bytes found(bytes.size());
    CHECK(aclrtMemcpy(found.data(), found.size(), device, found.size(), ACL_MEMCPY_DEVICE_TO_HOST));
    for (size_t at = 0; at < bytes.size(); at++) {
        if (found[at] != bytes[at]) {
            throw std::runtime_error("byte " + std::to_string(at) + " of " + what + " is " + std::to_string(found[at]) +
                ", not " + std::to_string(bytes[at]));
        }
    }
}

Rank::Rank(Control &control, uint32_t id, uint32_t ranks, uint32_t device)
    : id(id), ranks(ranks), next((id + 1) % ranks), prev((id + ranks - 1) % ranks), control(control), device(device)
{
    CHECK(aclInit(nullptr));
    CHECK(aclrtSetDevice(device));
    CHECK(aclrtCreateStream(&stream));
    HcclRootInfo root = {};
    if (id == 0) {
        CHECK(HcclGetRootInfo(&root));
    }
    root = control.Allgather(root)[0];
    CHECK(HcclCommInitRootInfo(ranks, &root, id, &comm));
    status = reinterpret_cast<int32_t *>(Allocate(sizeof *status));
    Upload(status, Bytes(sizeof *status, 0));
}

uint8_t *Rank::Allocate(size_t size)
{
    void *buffer;
    CHECK(aclrtMalloc(&buffer, size, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemset(buffer, size, 0xFF, size));
    allocations.push_back(buffer);
    return static_cast<uint8_t *>(buffer);
}

uint8_t *Rank::AllocateShared(size_t size)
{
    const CommMem memory = {COMM_MEM_TYPE_DEVICE, Allocate(size), size};
    CHECK(HcclCommMemReg(comm, TAG, &memory, &registration));
    return static_cast<uint8_t *>(memory.addr);
}

HcclChannelDesc Rank::Describe(uint32_t peer, CommProtocol protocol)
{
    uint32_t *layers, layerCount, linkCount;
    CHECK(HcclRankGraphGetLayers(comm, &layers, &layerCount));
    for (const uint32_t layer : std::vector(layers, layers + layerCount)) {
        CommLink *links;
        CHECK(HcclRankGraphGetLinks(comm, layer, id, peer, &links, &linkCount));
        for (const CommLink *link = links; link < links + linkCount; link++) {
            if (link->linkAttr.linkProtocol == protocol) {
                HcclChannelDesc channel;
                CHECK(HcclChannelDescInit(&channel, 1));
                channel.remoteRank = peer;
                channel.channelProtocol = protocol;
                channel.localEndpoint = link->srcEndpointDesc;
                channel.remoteEndpoint = link->dstEndpointDesc;
                channel.memHandles = &registration;
                channel.memHandleNum = 1;
                return channel;
            }
        }
    }
    throw std::runtime_error("no link to rank " + std::to_string(peer) + " has protocol " + std::to_string(protocol));
}

std::vector<ChannelHandle> Rank::Acquire(const std::vector<HcclChannelDesc> &channels)
{
    std::vector<ChannelHandle> handles(channels.size());
    CHECK(HcclChannelAcquire(comm, COMM_ENGINE_AIV, channels.data(), channels.size(), handles.data()));
    return handles;
}

ChannelHandle Rank::AcquireRing()
{
    return (next == prev ? Acquire({Describe(next)}) : Acquire({Describe(next), Describe(prev)}))[0];
}

uint8_t *Rank::Remote(ChannelHandle channel)
{
    uint32_t count;
    CommMem *memories;
    char **tags;
    CHECK(HcclChannelGetRemoteMems(comm, channel, &count, &memories, &tags));
    for (uint32_t index = 0; index < count; index++) {
        if (std::strcmp(tags[index], TAG) == 0) {
            return static_cast<uint8_t *>(memories[index].addr);
        }
    }
    throw std::runtime_error("the peer has registered no buffer");
}

std::vector<uint32_t> Rank::Peers() const
{
    std::vector<uint32_t> peers;
    for (uint32_t step = 1; step < ranks; step++) {
        peers.push_back((id + step) % ranks);
    }
    return peers;
}

std::string Rank::RingDetail() const
{
    return "sent to rank " + std::to_string(next) + ", received from rank " + std::to_string(prev);
}

void Rank::Synchronize()
{
    CHECK(aclrtGetLastError(ACL_RT_THREAD_LEVEL));
    CHECK(aclrtSynchronizeStream(stream));
    Expect("the kernel's status", status, Bytes(sizeof *status, 0));
}

void Rank::Barrier()
{
    control.Allgather(id);
}

void Rank::Finish()
{
    CHECK(HcclCommDestroy(comm));
    for (void *buffer : allocations) {
        CHECK(aclrtFree(buffer));
    }
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(device));
    CHECK(aclFinalize());
}
