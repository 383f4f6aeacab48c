// A CCU operator written by hand: each rank pulls its block from one peer after another. It is right, and slow.
// It serves fp32 sums of up to 256 MiB a block, on 950 servers that share a Clos.
#include <vector>

#include <hccl/hccl_ccu_res.h>
#include <hccl/hccl_comm.h>
#include <hccl/hccl_rank_graph.h>
#include <hcomm/ccu/ccu_launch.h>
#include <hcomm/ccu/ccu_primitives.hpp>
#include <hcomm/ccu/ccu_res.h>

#define TRY(call) do { if ((call) != 0) return HCCL_E_INTERNAL; } while (0)

namespace {
namespace ccu = AscendC::ccu;
using Channels = std::vector<ChannelHandle>;

enum Argument { INPUT, INPUT_TOKEN, OUTPUT, OUTPUT_TOKEN, OFFSET, BYTES, ARGUMENTS };
// A channel's slots, its notifies, and the bits of the first of those.
constexpr uint32_t ADDRESS_SLOT = 0, TOKEN_SLOT = 1, READY = 0, DONE = 1, ADDRESS_BIT = 1, TOKEN_BIT = 2;
constexpr uint32_t CLOS_LAYER = 1;
constexpr uint64_t MAX_BYTES = 256 << 20;

// Runs once, when it is registered, and writes the instructions that every launch runs.
CcuResult Pull(CcuKernelArg setting)
{
    const Channels &channels = *static_cast<Channels *>(setting);
    ccu::Variable args[ARGUMENTS];
    for (uint32_t nth = 0; nth < ARGUMENTS; nth++) {
        ccu::LoadArg(args[nth], nth);
    }
    for (ChannelHandle channel : channels) {
        ccu::WriteVariableWithNotify(channel, args[INPUT], ADDRESS_SLOT, READY, ADDRESS_BIT);
        ccu::WriteVariableWithNotify(channel, args[INPUT_TOKEN], TOKEN_SLOT, READY, TOKEN_BIT);
    }
    for (ChannelHandle channel : channels) {
        ccu::NotifyWait(channel, READY, ADDRESS_BIT | TOKEN_BIT);
    }

    ccu::Event moved;
    ccu::LocalAddr own, sum;
    own.addr = args[INPUT];
    own.addr += args[OFFSET];
    own.token = args[INPUT_TOKEN];
    sum.addr = args[OUTPUT];
    sum.token = args[OUTPUT_TOKEN];
    ccu::LocalCopy(sum, own, args[BYTES], moved);
    ccu::EventWait(moved);
    ccu::RemoteAddr theirs;
    for (ChannelHandle channel : channels) {
        // Assigned as temporaries, these would rename registers and copy nothing.
        const ccu::Variable address = ccu::GetResByChannel<ccu::Variable>(channel, ADDRESS_SLOT);
        const ccu::Variable token = ccu::GetResByChannel<ccu::Variable>(channel, TOKEN_SLOT);
        theirs.addr = address;
        theirs.addr += args[OFFSET];
        theirs.token = token;
        ccu::ReadReduce(channel, sum, theirs, args[BYTES], HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, moved);
        ccu::EventWait(moved);
    }

    // No rank may return while a peer still reads its input.
    for (ChannelHandle channel : channels) {
        ccu::NotifyRecord(channel, DONE);
    }
    for (ChannelHandle channel : channels) {
        ccu::NotifyWait(channel, DONE);
    }
    return CCU_SUCCESS;
}

// Opens a channel to every peer, and registers the kernel in a context of the communicator.
HcclResult SetUp(HcclComm comm, uint32_t rank, uint32_t ranks, void **context)
{
    std::vector<HcclChannelDesc> wanted;
    for (uint32_t peer = 0; peer < ranks; peer++) {
        if (peer == rank) {
            continue;
        }
        CommLink *links;
        uint32_t count;
        TRY(HcclRankGraphGetLinks(comm, CLOS_LAYER, rank, peer, &links, &count));
        if (count == 0) {
            return HCCL_E_NOT_SUPPORT;
        }
        HcclChannelDesc &channel = wanted.emplace_back();
        TRY(HcclChannelDescInit(&channel, 1));
        channel.remoteRank = peer;
        channel.channelProtocol = links->linkAttr.linkProtocol;
        channel.localEndpoint = links->srcEndpointDesc;
        channel.remoteEndpoint = links->dstEndpointDesc;
        channel.notifyNum = 2;
    }
    Channels channels(wanted.size());
    TRY(HcclChannelAcquire(comm, COMM_ENGINE_CCU, wanted.data(), wanted.size(), channels.data()));

    CcuInsHandle instance;
    uint32_t instances;
    const void *settings[] = {&channels};
    TRY(HcclCommQueryCcuIns(comm, &instance, &instances));
    TRY(HcclEngineCtxCreate(comm, "pull", COMM_ENGINE_CCU, sizeof(CcuKernelHandle), context));
    TRY(HcommCcuKernelRegisterStart(instance));
    TRY(HcommCcuKernelRegister(instance, 0, "Pull", (const void *)Pull, settings, 1, (CcuKernelHandle *)*context));
    TRY(HcommCcuKernelRegisterEnd(instance));
    return HCCL_SUCCESS;
}
} // namespace

extern "C" HcclResult HcclReduceScatter(void *input, void *output, uint64_t count, HcclDataType type, HcclReduceOp op,
                                        HcclComm comm, aclrtStream stream)
{
    if (type != HCCL_DATA_TYPE_FP32 || op != HCCL_REDUCE_SUM || count > MAX_BYTES / sizeof(float)) {
        return HCCL_E_NOT_SUPPORT;
    }
    if (count == 0) {
        return HCCL_SUCCESS;
    }
    uint32_t rank, ranks;
    TRY(HcclGetRankId(comm, &rank));
    TRY(HcclGetRankSize(comm, &ranks));
    void *context;
    uint64_t contextBytes;
    if (HcclEngineCtxGet(comm, "pull", COMM_ENGINE_CCU, &context, &contextBytes) != HCCL_SUCCESS) {
        TRY(SetUp(comm, rank, ranks, &context));
    }

    const uint64_t bytes = count * sizeof(float);
    uint64_t args[ARGUMENTS] = {(uint64_t)input, 0, (uint64_t)output, 0, rank * bytes, bytes};
    TRY(HcommCcuGetMemToken(args[INPUT], ranks * bytes, &args[INPUT_TOKEN]));
    TRY(HcommCcuGetMemToken(args[OUTPUT], bytes, &args[OUTPUT_TOKEN]));
    ThreadHandle thread;
    TRY(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CCU, stream, 1, &thread));
    TRY(HcommCcuKernelLaunch(thread, *(CcuKernelHandle *)context, args, ARGUMENTS));
    return HCCL_SUCCESS;
}
