// The kernel runs the step that its job names.
#include <stdexcept>
#include <unistd.h>

#include "rig.h"

int Side() { return 2; }

namespace {
void Meet(const Job &job, ThreadHandle thread, uint32_t peer, uint32_t notify)
{
    MUST(HcommChannelNotifyRecordOnThread(thread, job.channels[peer], notify));
    MUST(HcommChannelNotifyWaitOnThread(thread, job.channels[peer], notify, 1800));
}

// Each rank writes its block p to its slot at rank p, which adds the slots up. The main thread's
// waits are made before the workers' records, so a wait that blocked its caller would hang.
void ReduceScatter(const Job &job)
{
    const uint64_t bytes = job.count * sizeof(int32_t);
    MUST(HcommLocalCopyOnThread(job.main, job.output, job.input + job.rank * job.count, bytes));
    for (uint32_t peer = 0; peer < job.ranks; peer++) {
        if (peer == job.rank) continue;
        MUST(HcommThreadNotifyRecordOnThread(job.main, job.workers[peer], 0));
    }
    for (uint32_t peer = 0; peer < job.ranks; peer++) {
        if (peer == job.rank) continue;
        MUST(HcommThreadNotifyWaitOnThreadWithDefaultTimeout(job.main, 1 + peer));
        MUST(HcommLocalReduceOnThread(job.main, job.output, job.scratch + peer * bytes, job.count,
            HCOMM_DATA_TYPE_INT32, HCOMM_REDUCE_SUM));
    }
    for (uint32_t peer = 0; peer < job.ranks; peer++) {
        if (peer == job.rank) continue;
        const ThreadHandle worker = job.workers[peer];
        MUST(HcommThreadNotifyWaitOnThread(worker, 0, 0));
        Meet(job, worker, peer, 0);
        void *source = job.input + peer * job.count;
        // Over RoCE the source must lie in the HCCL buffer, which only has room for that in small calls.
        if (bytes <= 1 << 20) {
            void *staged = job.scratch + (job.ranks + peer) * bytes;
            MUST(HcommLocalCopyOnThread(worker, staged, source, bytes));
            source = staged;
        }
        MUST(HcommWriteOnThread(worker, job.channels[peer], job.remote[peer] + job.rank * bytes, source, bytes));
        Meet(job, worker, peer, 1);
        MUST(HcommThreadNotifyRecordOnThread(worker, job.main, 1 + peer));
    }
}

// Two ranks. The output's words get: the peer's input, twice it, the peer's registered word, their
// maximum with the input, and a word that the kernel computes after joining.
void Transfers(const Job &job)
{
    const uint32_t peer = 1 - job.rank;
    const ChannelHandle channel = job.channels[peer];
    const auto type = HCOMM_DATA_TYPE_INT32;
    MUST(HcommWriteWithNotifyOnThread(job.main, channel, job.remote[peer], job.input, 4, 0));
    MUST(HcommChannelNotifyWaitOnThreadWithDefaultTimeout(job.main, channel, 0));
    MUST(HcommLocalCopyOnThread(job.main, job.output, job.scratch, 4));
    Meet(job, job.main, peer, 1);
    HcommBatchTransferDesc batch[2] = {};
    batch[0].transType = HCOMM_TRANSFER_TYPE_WRITE_REDUCE_WITH_NOTIFY;
    batch[0].transferInfo.writeReduceWithNotify = {1, job.remote[peer], job.input, HCOMM_REDUCE_SUM, type, 2};
    batch[1].transType = HCOMM_TRANSFER_TYPE_READ;
    batch[1].transferInfo.read = {4, job.output + 2, job.registered};
    MUST(HcommBatchTransferOnThread(job.main, channel, batch, 2));
    MUST(HcommChannelFenceOnThread(job.main, channel));
    MUST(HcommChannelNotifyWaitOnThread(job.main, channel, 2, 0));
    MUST(HcommLocalCopyOnThread(job.main, job.output + 1, job.scratch, 4));
    MUST(HcommLocalCopyOnThread(job.main, job.output + 3, job.input, 4));
    MUST(HcommReadReduceOnThread(job.main, channel, job.output + 3, job.registered, 1, type, HCOMM_REDUCE_MAX));
    Meet(job, job.main, peer, 0);

    EXPECT(HCCL_E_UNAVAIL, HcommThreadJoin(job.main, 0));
    MUST(HcommBatchModeEnd(""));
    MUST(HcommBatchModeStart(""));
    MUST(HcommThreadJoin(job.main, 0));
    // Zeros that the kernel stores itself in fresh scratch must stay.
    int32_t *fresh = reinterpret_cast<int32_t *>(job.scratch + job.scratchBytes / 2);
    fresh[0] = 0;
    job.output[4] = job.output[0] * job.output[1];
    MUST(HcommLocalCopyOnThread(job.main, job.output + 5, fresh, 4));
    MUST(HcommLocalCopyOnThread(job.main, job.output + 6, job.scratch + job.scratchBytes - 4, 4));
}

void Refusals(const Job &job)
{
    const uint32_t peer = 1 - job.rank;
    const ThreadHandle main = job.main;
    const ChannelHandle channel = job.channels[peer];
    char *const remote = job.remote[peer];
    const bool is950 = job.registered != nullptr;
    int32_t onStack = 0;
    EXPECT(HCCL_E_INTERNAL, HcommWriteOnThread(main, channel, remote + job.scratchBytes - 3, job.input, 4));
    EXPECT(HCCL_E_INTERNAL, HcommWriteOnThread(main, channel, job.scratch, job.input, 4));
    EXPECT(HCCL_E_INTERNAL, HcommWriteOnThread(main, channel, remote + 8, job.input, UINT64_MAX));
    EXPECT(HCCL_E_PARA, HcommLocalCopyOnThread(main, job.output + 1, job.scratch, 4 * job.count));
    EXPECT(HCCL_E_PARA, HcommLocalCopyOnThread(main, job.output - 1, job.scratch, 4));
    EXPECT(HCCL_E_PARA, HcommLocalCopyOnThread(main, remote, job.input, 4));
    EXPECT(HCCL_E_PARA, HcommLocalCopyOnThread(main, job.output, &onStack, 4));
    EXPECT(HCCL_E_PTR, HcommLocalCopyOnThread(main, nullptr, job.input, 4));
    EXPECT(HCCL_E_PARA, HcommLocalCopyOnThread(channel, job.output, job.input, 4));
    EXPECT(HCCL_E_PARA, HcommLocalCopyOnThread(job.stream, job.output, job.input, 4));
    EXPECT(HCCL_E_PARA, HcommThreadNotifyRecordOnThread(main, job.unexported, 0));
    EXPECT(HCCL_E_PARA, HcommThreadNotifyWaitOnThread(job.workers[peer], 99, 0));
    EXPECT(HCCL_E_PARA, HcommChannelNotifyRecordOnThread(main, channel, 3));
    EXPECT(HCCL_E_PARA, HcommChannelNotifyWaitOnThread(main, channel, 3, 0));
    auto local = [&](HcommDataType type, HcommReduceOp op) {
        return HcommLocalReduceOnThread(main, job.output, job.input, 1, type, op);
    };
    MUST(local(HCOMM_DATA_TYPE_BFP16, HCOMM_REDUCE_MIN));
    EXPECT(HCCL_E_NOT_SUPPORT, local(HCOMM_DATA_TYPE_FP32, HCOMM_REDUCE_PROD));
    EXPECT(HCCL_E_NOT_SUPPORT, local(HCOMM_DATA_TYPE_INT64, HCOMM_REDUCE_SUM));
    EXPECT(HCCL_E_NOT_SUPPORT, local(HCOMM_DATA_TYPE_UINT8, HCOMM_REDUCE_SUM));
    EXPECT(HCCL_E_PARA, local(HCOMM_DATA_TYPE_RESERVED, HCOMM_REDUCE_SUM));
    const int only950 = is950 ? HCCL_SUCCESS : HCCL_E_NOT_SUPPORT;
    EXPECT(only950, HcommReadReduceOnThread(main, channel, job.output, remote, 1, HCOMM_DATA_TYPE_UINT8, HCOMM_REDUCE_SUM));
    MUST(HcommChannelFenceOnThread(main, channel));
    EXPECT(HCCL_E_NOT_SUPPORT, HcommWriteNbi(channel, remote, job.input, 4));
    EXPECT(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, aclrtSynchronizeDevice());
    MUST(HcommAcquireComm(job.comm));
    EXPECT(HCCL_E_UNAVAIL, HcommAcquireComm(job.comm));
    MUST(HcommReleaseComm(job.comm));
    MUST(HcommBatchModeEnd(nullptr));
    EXPECT(HCCL_E_PARA, HcommBatchModeEnd(nullptr));
    EXPECT(only950, HcommLocalCopyOnThread(main, job.output, job.input, 4));
    MUST(HcommBatchModeStart(nullptr));
    Meet(job, main, peer, 0);
}

int Recurse(volatile char *caller)
{
    volatile char frame[1024] = {*caller};
    return frame[0] == 0 ? Recurse(frame) + frame[1] : 0;
}
} // namespace

extern "C" unsigned int TestKernel(Job *argument)
{
    const Job &job = *argument;
    const std::string step = job.step;
    const uint32_t peer = (job.rank + 1) % job.ranks;
    MUST(HcommBatchModeStart("test"));
    MUST(HcommThreadNotifyWaitOnThread(job.main, 0, 1800));
    if (step == "sum") ReduceScatter(job);
    if (step == "transfers") Transfers(job);
    if (step == "refusals") Refusals(job);
    if (step == "globals") job.output[0] = 10 * ++Launches() + Side();
    if (step == "record") MUST(HcommChannelNotifyRecordOnThread(job.main, job.channels[peer], 2));
    if (step == "wait") MUST(HcommChannelNotifyWaitOnThread(job.main, job.channels[peer], 2, 1800));
    if (step == "fail") return 7;
    if (step == "segfault") *reinterpret_cast<volatile int *>(job.count) = 1;
    if (step == "throw") throw std::runtime_error("thrown by the kernel");
    if (step == "overflow") return Recurse(argument->step + 31);
    while (step == "spin") sleep(1);
    MUST(HcommThreadNotifyRecordOnThread(job.main, job.stream, 0));
    if (step != "open batch") MUST(HcommBatchModeEnd("test"));
    return 0;
}
