#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include <hccl/hccl_diag.h>
#include <hccl/hccl_rank_graph.h>
#include <hccl/hccl_res_expt.h>

#include "rules.h"

extern "C" int rtStreamAddToModel(aclrtStream stream, aclmdlRI model);

namespace {

class Host : Param {
public:
    Host(const Param &param, HcclComm comm) : Param(param), comm(comm) {}

    int Run(aclrtStream user)
    {
        TRY(Prepare());
        if (Is(Variant::OneNotify)) {
            return Forward(HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, user);
        }
        HcclDfxOpInfo info{};
        if (Is(Variant::Diagnoses) || Is(Variant::TriesDiagnosis)) {
            const int refusal = HcclDfxRegOpInfoByCommId(own.name, &info); // line: Diagnoses
            TRY(Is(Variant::Diagnoses) ? refusal : 0);
        }
        ThreadHandle host, main;
        TRY(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, user, 1, &host));
        TRY(HcclThreadExportToCommEngine(comm, 1, &host, COMM_ENGINE_AICPU_TS, &stream));
        TRY(HcclThreadExportToCommEngine(comm, 1, &own.threads[own.rank], COMM_ENGINE_CPU_TS, &main));
        if (Is(Variant::NotInModel)) {
            TRY(HcommThreadNotifyRecordOnThread(host, own.launcher, 0)); // line: NotInModel
            TRY(HcommThreadNotifyWaitOnThread(own.launcher, 0, own.timeout));
            TRY(HcommThreadNotifyRecordOnThread(own.launcher, host, 0));
            TRY(HcommThreadNotifyWaitOnThread(host, 0, own.timeout));
        }
        if (Is(Variant::LateRecord)) {
            TRY(Launch(user));
            TRY(HcommThreadNotifyRecordOnThread(host, main, own.rank));
        } else {
            TRY(HcommThreadNotifyRecordOnThread(host, main, own.rank));
            TRY(LaunchAhead(user));
        }
        const uint32_t timeout = own.timeout ? own.timeout + 50 : 0;
        return Is(Variant::TwoLibraries) ? Close(host, timeout) : HcommThreadNotifyWaitOnThread(host, 0, timeout);
    }

    int Forward(HcclDataType type, HcclReduceOp op, aclrtStream user)
    {
        const auto next = reinterpret_cast<decltype(&HcclAllReduce)>(dlsym(dlopen("libhccl.so", RTLD_NOW), "HcclAllReduce"));
        return next(input, output, count, type, op, comm, user); // line: OneNotify
    }

private:
    bool Is(Variant wanted) const
    {
        return variant == wanted;
    }

    int Connect(uint32_t peer)
    {
        CommLink *links = nullptr;
        for (uint32_t layer = 0, found = 0; found == 0; layer++) {
            // The far end's view, which any rank may ask for.
            TRY(HcclRankGraphGetLinks(comm, layer, peer, own.rank, &links, &found));
        }
        HcclChannelDesc wishes[2], &wish = wishes[0];
        TRY(HcclChannelDescInit(&wish, 1));
        wish.remoteRank = peer;
        wish.channelProtocol = links->linkAttr.linkProtocol;
        wish.localEndpoint = links->dstEndpointDesc;
        wish.remoteEndpoint = links->srcEndpointDesc;
        wish.notifyNum = Is(Variant::FourNotifies) ? 4 : Is(Variant::OneNotify) ? 1 : Is(Variant::ManyNotifies) ? 22 : 3;
        wish.memHandles = &registered;
        wish.memHandleNum = Is(Variant::Registers);
        wishes[1] = wish;
        ChannelHandle channels[2];
        const uint32_t wanted = Is(Variant::Duplicate) || (Is(Variant::OneEnd) && own.rank == 1 && peer == 2) ? 2 : 1;
        TRY(HcclChannelAcquire(comm, COMM_ENGINE_AICPU_TS, wishes, wanted, channels)); // line: OneEnd Duplicate ManyNotifies Registers Pcie
        own.channels[peer] = channels[0];
        uint64_t bytes;
        return HcclChannelGetHcclBuffer(comm, channels[0], reinterpret_cast<void **>(&own.scratch[peer]), &bytes);
    }

    int Prepare()
    {
        void *kept;
        uint64_t bytes;
        if (HcclEngineCtxGet(comm, "rules", COMM_ENGINE_CPU_TS, &kept, &bytes) == HCCL_SUCCESS) {
            own = *static_cast<Resources *>(kept);
            return 0;
        }
        const char *timeout = std::getenv("HCCL_EXEC_TIMEOUT");
        own.timeout = timeout ? std::atoi(timeout) : 1836;
        TRY(HcclGetRankId(comm, &own.rank));
        TRY(HcclGetRankSize(comm, &own.ranks));
        TRY(HcclGetCommName(comm, own.name));
        TRY(HcclGetHcclBuffer(comm, reinterpret_cast<void **>(&own.scratch[own.rank]), &bytes));
        TRY(HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, 1, 1, &own.launcher)); // line: NoPrimitives
        ThreadHandle spare[50];
        if (Is(Variant::ThreadNotifies) || Is(Variant::DeviceNotifies)) {
            const bool many = Is(Variant::DeviceNotifies);
            TRY(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, many ? 50 : 1, many ? 184 : 190, spare)); // line: ThreadNotifies DeviceNotifies
        }
        TRY(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, own.ranks, own.ranks, own.threads));
        const CommMem memory{COMM_MEM_TYPE_DEVICE, output, 4};
        TRY(Is(Variant::Registers) ? HcclCommMemReg(comm, "output", &memory, &registered) : 0);
        for (uint32_t peer = 0; peer < own.ranks; peer++) {
            TRY(peer == own.rank ? 0 : Connect(peer));
        }
        TRY(HcclEngineCtxCreate(comm, "rules", COMM_ENGINE_CPU_TS, sizeof own, &kept));
        *static_cast<Resources *>(kept) = own;
        return 0;
    }

    // As HCCL does: on a stream of the communicator's, where the chip has one.
    int LaunchAhead(aclrtStream user)
    {
        aclrtStream ahead;
        if (HcclThreadResGetInfo(comm, own.launcher, THREAD_RES_TYPE_STREAM, sizeof ahead, &ahead) == HCCL_E_NOT_SUPPORT) {
            return Launch(user);
        }
        aclmdlRICaptureStatus capture;
        aclmdlRI model;
        TRY(aclmdlRICaptureGetInfo(user, &capture, &model));
        TRY(capture == ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE ? rtStreamAddToModel(ahead, model) : 0);
        return Launch(ahead);
    }

    int Launch(aclrtStream on)
    {
        static thread_local aclrtBinHandle binary;
        if (!binary) {
            char path[4096];
            std::snprintf(path, sizeof path, "%s/opp/vendors/cust/aicpu/config/rules.json", std::getenv("ASCEND_HOME_PATH"));
            aclrtBinaryLoadOption option{ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE, {}};
            aclrtBinaryLoadOptions options{&option, 1};
            TRY(aclrtBinaryLoadFromFile(path, &options, &binary));
        }
        static char padding[65536];
        aclrtFuncHandle kernel;
        aclrtArgsHandle arguments;
        aclrtParamHandle appended;
        TRY(aclrtBinaryGetFunction(binary, "RulesKernel", &kernel));
        TRY(aclrtKernelArgsInit(kernel, &arguments));
        TRY(aclrtKernelArgsAppend(arguments, static_cast<Param *>(this), sizeof(Param), &appended));
        const size_t more = sizeof padding - sizeof(Param) + Is(Variant::LargeArguments);
        TRY(aclrtKernelArgsAppend(arguments, padding, more, &appended)); // line: LargeArguments
        TRY(aclrtKernelArgsFinalize(arguments));
        return aclrtLaunchKernelWithConfig(kernel, 1, on, nullptr, arguments, nullptr);
    }

    const HcclComm comm;
    Resources &own = resources;
    HcclMemHandle registered{};
};

} // namespace

// These sum fp32.
#define EXPORT(name) \
    extern "C" int name(char *input, char *output, uint64_t count, HcclDataType, HcclReduceOp, HcclComm comm, aclrtStream stream) \
    { \
        return Host({Variant::name, {}, 0, input, output, count}, comm).Run(stream); \
    }
VARIANTS(EXPORT)

HcclResult HcclAllReduce(void *input, void *output, uint64_t count, HcclDataType type, HcclReduceOp op, HcclComm comm,
    aclrtStream stream)
{
    Host host({Variant::Right, {}, 0, static_cast<char *>(input), static_cast<char *>(output), count}, comm);
    const bool serves = type == HCCL_DATA_TYPE_FP32 && op == HCCL_REDUCE_SUM;
    return HcclResult(serves ? host.Run(stream) : host.Forward(type, op, stream));
}
