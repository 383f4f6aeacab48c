// The host's side of the operator in kernels.h, and a program that calls it with threads as ranks.
#include <cstdio>
#include <thread>
#include <unistd.h>

#include <acl/acl.h>
#include <hccl/hccl_ccu_res.h>
#include <hccl/hccl_comm.h>
#include <hccl/hccl_rank_graph.h>
#include <hcomm/ccu/ccu_launch.h>
#include <hcomm/ccu/ccu_res.h>
#include <hcomm/hcomm_primitives.h>

#include "kernels.h"

extern "C" int rtStreamAddToModel(aclrtStream stream, aclmdlRI model);

#define TRY(call) \
    if (int status = (call)) return status

using Kernel = CcuResult (*)(void *);

static int Connect(HcclComm comm, Setting &setting)
{
    setting.channels.resize(setting.ranks);
    for (uint32_t peer = 0; peer < setting.ranks; peer++) {
        if (peer == setting.rank) continue;
        // Ranks 0 and 1 share a mesh, which is on the other die.
        const uint32_t layer = Is("TwoDies") && peer + setting.rank == 1 ? 0 : 1;
        CommLink *links;
        uint32_t count;
        TRY(HcclRankGraphGetLinks(comm, layer, setting.rank, peer, &links, &count));
        HcclChannelDesc desc;
        TRY(HcclChannelDescInit(&desc, 1));
        desc.remoteRank = peer;
        desc.channelProtocol = links->linkAttr.linkProtocol;
        desc.localEndpoint = links->srcEndpointDesc;
        desc.remoteEndpoint = links->dstEndpointDesc;
        TRY(HcclChannelAcquire(comm, COMM_ENGINE_CCU, &desc, 1, &setting.channels[peer]));
    }
    return 0;
}

static int Register(HcclComm comm, Setting &setting, std::vector<Kernel> kernels, CcuKernelHandle *handles)
{
    CcuInsHandle instance;
    uint32_t count;
    TRY(HcclCommQueryCcuIns(comm, &instance, &count));
    TRY(HcommCcuVariableAlloc(instance, 0, 1, &setting.reserved));
    const void *argument = &setting;
    // It is declared weak, so this is no warning.
    TRY(HcommCcuKernelRegisterStart == nullptr);
    TRY(HcommCcuKernelRegisterStart(instance));
    for (Kernel kernel : kernels) {
        TRY(HcommCcuKernelRegister(instance, 0, "Pull", (void *)kernel, &argument, 1, handles++)); // line: ThirdKernel
    }
    return HcommCcuKernelRegisterEnd(instance);
}

// A call's first task and a later one both come from here.
static int HandOver(ThreadHandle from, ThreadHandle to)
{
    TRY(HcommThreadNotifyRecordOnThread(from, to, 0));
    return HcommThreadNotifyWaitOnThread(to, 0, 0);
}

extern "C" int HcclReduceScatter(void *input, void *output, uint64_t count, HcclDataType type, HcclReduceOp,
    HcclComm comm, aclrtStream stream)
{
    static thread_local Setting setting;
    static thread_local CcuKernelHandle kernels[3];
    static thread_local uint64_t firstCount = count;
    const bool isPair = Is("Pair") || Is("PairUnforked") || Is("PairRewrites");
    const bool isUnordered = Is("PhasesAtOnce") || Is("PhasesInTurn"), isPhased = Is("Phased") || isUnordered;
    if (setting.ranks == 0) {
        setting.type = type;
        TRY(HcclGetRankId(comm, &setting.rank));
        TRY(HcclGetRankSize(comm, &setting.ranks));
        TRY(Connect(comm, setting));
        std::vector<Kernel> wanted(Is("ThirdKernel") ? 3 : 1, isPhased ? Phased : Whole);
        TRY(Register(comm, setting, isPair ? std::vector<Kernel>{Fetcher, Summer} : wanted, kernels));
    }
    ThreadHandle main, side;
    TRY(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CCU, stream, 1, &main));
    TRY(HcclThreadAcquire(comm, COMM_ENGINE_CCU, 1, 1, &side));

    uint64_t args[ARGUMENTS + 4] = {(uint64_t)input, 0, (uint64_t)output}, scratchBytes;
    TRY(HcclGetHcclBuffer(comm, (void **)&args[SCRATCH], &scratchBytes));
    args[BYTES] = (Is("KeptSize") ? firstCount : count) * (type == HCCL_DATA_TYPE_FP16 ? 2 : 4);
    args[BLOCK] = setting.rank * args[BYTES];
    args[ROUNDS] = args[BYTES] / (COPIES * TILE);
    args[ARGUMENTS + 3] = -args[SCRATCH];
    TRY(HcommCcuGetMemToken(args[INPUT], setting.ranks * args[BYTES], &args[INPUT_TOKEN]));
    TRY(HcommCcuGetMemToken(args[OUTPUT], args[BYTES], &args[OUTPUT_TOKEN]));
    TRY(HcommCcuGetMemToken(args[SCRATCH], scratchBytes, &args[SCRATCH_TOKEN]));

    const bool usesSide = isPair || isUnordered;
    aclmdlRI model;
    TRY(aclmdlRICaptureGetInfo(stream, nullptr, &model));
    if (model) {
        aclrtStream other;
        TRY(HcclThreadResGetInfo(comm, side, THREAD_RES_TYPE_STREAM, sizeof other, &other));
        TRY(rtStreamAddToModel(other, model));
    }
    TRY(usesSide && !Is("PairUnforked") ? HandOver(main, side) : 0);
    const uint32_t given = isPhased ? ARGUMENTS + 4 : Is("FewArguments") ? 2 : ARGUMENTS;
    TRY(HcommCcuKernelLaunch(main, kernels[0], args, given)); // line: FewArguments
    if (isPair || isPhased) {
        args[PHASE] = Is("Phased");
        if (Is("PhasesInTurn")) usleep(500000); // Time alone keeps the two apart.
        TRY(HcommCcuKernelLaunch(usesSide ? side : main, kernels[isPair], args, given)); // line: PairUnforked PhasesAtOnce PhasesInTurn
    }
    return usesSide ? HandOver(side, main) : 0;
}

static int SumNarrow(HcclComm comm, aclrtStream stream, void *memory)
{
    CcuKernelHandle kernel;
    ThreadHandle thread;
    uint64_t args[2] = {(uint64_t)memory};
    Setting unused;
    TRY(Register(comm, unused, {Narrow}, &kernel));
    TRY(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CCU, stream, 1, &thread));
    TRY(HcommCcuGetMemToken(args[0], 72, &args[1]));
    return HcommCcuKernelLaunch(thread, kernel, args, 2);
}

constexpr uint32_t RANKS = 3, COUNT = 18;

// Element i of rank r's input is 100 r + i, unless the input's bytes are given. It prints its output's.
static int Rank(uint32_t rank, HcclRootInfo *root, const char *given)
{
    HcclComm comm;
    aclrtStream stream;
    void *input, *output;
    float numbers[RANKS * COUNT];
    unsigned char *bytes = reinterpret_cast<unsigned char *>(numbers);
    for (uint32_t index = 0; index < RANKS * COUNT; index++) numbers[index] = 100 * rank + index;
    for (; given && *given; given += 2) std::sscanf(given, "%2hhx", bytes++);
    TRY(aclrtSetDevice(rank));
    TRY(HcclCommInitRootInfo(RANKS, root, rank, &comm));
    TRY(aclrtCreateStream(&stream));
    TRY(aclrtMalloc(&input, sizeof numbers, ACL_MEM_MALLOC_HUGE_FIRST));
    TRY(aclrtMalloc(&output, 4 * COUNT, ACL_MEM_MALLOC_HUGE_FIRST));
    TRY(aclrtMemcpy(input, sizeof numbers, numbers, sizeof numbers, ACL_MEMCPY_HOST_TO_DEVICE));
    const bool captures = std::getenv("CAPTURE");
    TRY(captures && aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    TRY(given ? SumNarrow(comm, stream, input)
              : HcclReduceScatter(input, output, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
    aclmdlRI model;
    TRY(captures && (aclmdlRICaptureEnd(stream, &model) || aclmdlRIExecuteAsync(model, stream) || aclmdlRIExecuteAsync(model, stream)));
    TRY(aclrtSynchronizeStream(stream));
    TRY(aclrtMemcpy(numbers, sizeof numbers, given ? input : output, 4 * COUNT, ACL_MEMCPY_DEVICE_TO_HOST));
    for (uint32_t index = 0; index < 4 * COUNT && rank == 1; index++) {
        std::printf("%02x", reinterpret_cast<unsigned char *>(numbers)[index]);
    }
    return 0;
}

int main(int, char **argv)
{
    HcclRootInfo root;
    TRY(aclInit(nullptr));
    TRY(aclrtSetDevice(0));
    TRY(HcclGetRootInfo(&root));
    int statuses[RANKS];
    std::thread threads[RANKS];
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        threads[rank] = std::thread([&, rank] { statuses[rank] = Rank(rank, &root, argv[1]); });
    }
    for (std::thread &thread : threads) thread.join();
    return statuses[0] || statuses[1] || statuses[2];
}
