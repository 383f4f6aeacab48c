// The host's side of the operator, and a program that calls it from a thread for each rank.
#include <acl/acl.h>
#include <hccl/hccl.h>
#include <hccl/hccl_channel.h>
#include <hccl/hccl_rank_graph.h>
#include <hccl/hccl_res.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "seeded.h"

#define TRY(call)                                                                                                      \
    if (const int status = (call)) {                                                                                   \
        return static_cast<HcclResult>(status);                                                                        \
    }

static Seed ChosenSeed()
{
#define SEED_TEST(name) strcmp(getenv("SEED"), #name) == 0 ? name:
    return SEEDS(SEED_TEST)(abort(), Plain);
}

static HcclResult Prepare(HcclComm comm, Arguments &call)
{
    void *context;
    TRY(HcclEngineCtxCreate(comm, "seeded", COMM_ENGINE_AIV, CONTEXT_BYTES, &context));
    TRY(aclrtMemset(context, DATA, 0, DATA));
    call.context = static_cast<uint8_t *>(context);
    const CommMem memory{COMM_MEM_TYPE_DEVICE, context, CONTEXT_BYTES};
    HcclMemHandle handle;
    TRY(HcclCommMemReg(comm, "seeded", &memory, &handle));
    void *table[MAX_RANKS] = {};
    table[call.rank] = context;
    for (uint32_t peer = 0; peer < call.ranks; peer++) {
        if (peer == call.rank) {
            continue;
        }
        CommLink *links;
        uint32_t count;
        TRY(HcclRankGraphGetLinks(comm, 0, call.rank, peer, &links, &count));
        HcclChannelDesc wanted;
        HcclChannelDescInit(&wanted, 1);
        wanted.remoteRank = peer;
        wanted.localEndpoint = links[0].srcEndpointDesc;
        wanted.remoteEndpoint = links[0].dstEndpointDesc;
        wanted.channelProtocol = links[0].linkAttr.linkProtocol;
        wanted.memHandles = &handle;
        wanted.memHandleNum = 1;
        ChannelHandle channel;
        TRY(HcclChannelAcquire(comm, COMM_ENGINE_AIV, &wanted, 1, &channel));
        CommMem *memories;
        char **tags;
        TRY(HcclChannelGetRemoteMems(comm, channel, &count, &memories, &tags));
        table[peer] = memories[count - 1].addr;
    }
    return static_cast<HcclResult>(
        aclrtMemcpy(call.context + TABLE, sizeof table, table, sizeof table, ACL_MEMCPY_HOST_TO_DEVICE));
}

extern "C" HcclResult HcclAllReduceCustom(void *input, void *output, uint64_t count, HcclDataType type,
                                          HcclReduceOp op, HcclComm comm, aclrtStream stream)
{
    const bool isHalf = type == HCCL_DATA_TYPE_FP16;
    const uint64_t bytes = count * (isHalf ? 2 : 4);
    if ((!isHalf && type != HCCL_DATA_TYPE_FP32) || op != HCCL_REDUCE_SUM || bytes > SLOT) {
        return HCCL_E_NOT_SUPPORT;
    }
    thread_local Arguments call;
    thread_local aclrtBinHandle binary;
    if (call.context == nullptr) {
        call.seed = ChosenSeed();
        TRY(HcclGetRankId(comm, &call.rank));
        TRY(HcclGetRankSize(comm, &call.ranks));
        TRY(Prepare(comm, call));
        TRY(aclrtBinaryLoadFromFile(KERNELS, nullptr, &binary));
    } else if (call.seed == ClearedByHost) {
        // A peer may have set its next flag already.
        TRY(aclrtMemsetAsync(call.context + FLAGS, 2 * FLAG_BANK, 0, 2 * FLAG_BANK, stream));
    }
    if (call.seed == ZeroedByHost) {
        TRY(aclrtMemsetAsync(output, bytes, 0, bytes, stream));
    }
    call.input = static_cast<uint8_t *>(input);
    call.output = static_cast<uint8_t *>(output);
    call.count = count;
    aclrtFuncHandle kernel;
    TRY(aclrtBinaryGetFunction(binary, isHalf ? "SumHalf" : "SumFloat", &kernel));
    const uint32_t blocks = call.seed == TooManyBlocks ? MAX_BLOCKS + 1 : getenv("BLOCKS") ? atoi(getenv("BLOCKS")) : 2;
    TRY(aclrtLaunchKernelWithHostArgs(kernel, blocks, stream, nullptr, &call, sizeof call, nullptr, 0)); // line: TooManyBlocks
    return HCCL_SUCCESS;
}

// Makes three calls, and prints the last element of the sum.
static HcclResult RunRank(HcclRootInfo *root, uint32_t rank, uint32_t ranks)
{
    constexpr uint64_t COUNT = 1001, BYTES = COUNT * sizeof(float);
    HcclComm comm;
    aclrtStream stream;
    void *input, *output;
    TRY(aclrtSetDevice(rank));
    TRY(HcclCommInitRootInfo(ranks, root, rank, &comm));
    TRY(aclrtCreateStream(&stream));
    TRY(aclrtMalloc(&input, BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
    TRY(aclrtMalloc(&output, BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
    std::vector<float> values(COUNT, rank + 1);
    TRY(aclrtMemcpy(input, BYTES, values.data(), BYTES, ACL_MEMCPY_HOST_TO_DEVICE));
    for (int call = 0; call < 3; call++) {
        TRY(HcclAllReduceCustom(input, output, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
    }
    TRY(aclrtSynchronizeStream(stream));
    TRY(aclrtMemcpy(values.data(), BYTES, output, BYTES, ACL_MEMCPY_DEVICE_TO_HOST));
    printf("%g\n", values.back());
    return HCCL_SUCCESS;
}

int main()
{
    constexpr uint32_t RANKS = 3;
    HcclRootInfo root;
    TRY(aclInit(nullptr));
    TRY(aclrtSetDevice(0));
    TRY(HcclGetRootInfo(&root));
    int statuses[RANKS], status = 0;
    std::vector<std::thread> threads;
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        threads.emplace_back([&, rank] { statuses[rank] = RunRank(&root, rank, RANKS); });
    }
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        threads[rank].join();
        status |= statuses[rank] != 0;
    }
    return status;
}
