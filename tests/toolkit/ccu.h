// Rank 0 of 950:2x2, with a CCU channel on each die, for the scenarios of registering kernels.
#include <ccu/ccu_launch.h>
#include <ccu/ccu_primitives.hpp>
#include <ccu/ccu_res.h>
#include <hccl/hccl_ccu_res.h>

#include "rig.h"

using namespace AscendC::ccu;
using Body = std::function<void()>;
using Numbers = std::vector<uint64_t>;

static HcclComm comm;
static aclrtStream stream;
static ThreadHandle thread;
static CcuInsHandle instance;
// To rank 1 on die 1, to rank 2 on die 0, and to rank 1 for the AICPU.
static ChannelHandle mesh, clos, foreign;
// Words of the device's memory, in which kernels leave their results.
static uint64_t results;
static CcuKernelHandle kernel;

static CcuResult Kernel(CcuKernelArg body)
{
    (*static_cast<const Body *>(body))();
    return CCU_SUCCESS;
}

// Registers `kernel`, in a round that is open.
static CcuResult Add(const Body &body, uint32_t die = 0)
{
    const void *arguments[] = {&body};
    return HcommCcuKernelRegister(instance, die, "K", (void *)Kernel, arguments, 1, &kernel);
}

// The same in a round of its own.
static CcuResult Register(const Body &body, uint32_t die = 0)
{
    MUST(HcommCcuKernelRegisterStart(instance));
    const CcuResult added = Add(body, die), ended = HcommCcuKernelRegisterEnd(instance);
    return added ? added : ended;
}

// Launches `kernel`, and returns the first results.
static Numbers Run(const Numbers &arguments, size_t count)
{
    MUST(HcommCcuKernelLaunch(thread, kernel, arguments.data(), arguments.size()));
    MUST(aclrtSynchronizeStream(stream));
    Numbers found(count);
    MUST(aclrtMemcpy(found.data(), 8 * count, (void *)results, 8 * count, ACL_MEMCPY_DEVICE_TO_HOST));
    return found;
}

// In the order of HcommCcuResType: engines, buffers, variables, addresses, events, missions, instructions.
template <typename Fill> Numbers Described(uint32_t die, Fill fill)
{
    HcommCcuResDescHandle descriptor;
    MUST(HcommCcuInsResDescCreate(die, &descriptor));
    MUST(fill(descriptor));
    Numbers counts;
    for (uint32_t kind = 0, count; kind < 7; kind++) {
        MUST(HcommCcuInsResDescQueryNum(descriptor, HcommCcuResType(kind), &count));
        counts.push_back(count);
    }
    MUST(HcommCcuInsResDescDestroy(descriptor));
    return counts;
}

static Numbers Needs(const Body &body)
{
    const void *arguments[] = {&body};
    return Described(1, [&](uint64_t to) { return HcommCcuKernelQueryResReq((void *)Kernel, arguments, 1, to); });
}

static HcclChannelDesc Describe(HcclComm own, uint32_t layer, uint32_t rank, uint32_t peer)
{
    CommLink *links;
    uint32_t count;
    MUST(HcclRankGraphGetLinks(own, layer, rank, peer, &links, &count));
    HcclChannelDesc desc;
    MUST(HcclChannelDescInit(&desc, 1));
    desc.remoteRank = peer;
    desc.channelProtocol = links[0].linkAttr.linkProtocol;
    desc.localEndpoint = links[0].srcEndpointDesc;
    desc.remoteEndpoint = links[0].dstEndpointDesc;
    return desc;
}

static ChannelHandle Connect(HcclComm own, CommEngine engine, uint32_t rank, uint32_t peer)
{
    const HcclChannelDesc desc = Describe(own, rank / 2 != peer / 2, rank, peer);
    ChannelHandle channel;
    MUST(HcclChannelAcquire(own, engine, &desc, 1, &channel));
    return channel;
}
