// The scenarios that are mostly the host's calls.
#include "host.h"

namespace {
constexpr auto I32 = HCCL_DATA_TYPE_INT32;

// The words f(0), f(1)...
template <typename F> Words Make(int count, F f)
{
    Words words;
    for (int at = 0; at < count; at++) words.push_back(f(at));
    return words;
}

int Value(int rank, int at) { return 1000 * rank + at; }
} // namespace

void BuiltIns(Rank &own)
{
    const int n = own.ranks, me = own.rank, k = 7, root = n - 1, room = n * (n + k + 2);
    const HcclComm comm = own.comm;
    const aclrtStream stream = own.stream;
    const Words mine = Make(room, [&](int at) { return Value(me, at); });
    int32_t *in = own.Upload(mine), *out = own.Allocate(room);
    auto sum = [&](int at) { return 1000 * n * (n - 1) / 2 + n * at; };
    auto gives = [&](int count, auto f) {
        const bool right = own.Download(out, room) == Make(room, [&](int at) { return at < count ? f(at) : -1; });
        MUST(aclrtMemsetAsync(out, 4 * room, 0xFF, 4 * room, stream));
        return right;
    };
    MUST(HcclAllReduce(in, out, k, I32, HCCL_REDUCE_SUM, comm, stream));
    HOLDS(gives(k, sum));
    MUST(HcclReduce(in, out, k, I32, HCCL_REDUCE_MAX, root, comm, stream));
    HOLDS(gives(me == root ? k : 0, [&](int at) { return Value(n - 1, at); }));
    MUST(HcclReduceScatter(in, out, k, I32, HCCL_REDUCE_SUM, comm, stream));
    HOLDS(gives(k, [&](int at) { return sum(me * k + at); }));
    MUST(HcclScatter(me == root ? in : nullptr, out, k, I32, root, comm, stream));
    HOLDS(gives(k, [&](int at) { return Value(root, me * k + at); }));
    MUST(HcclAlltoAll(in, k, I32, out, k, I32, comm, stream));
    HOLDS(gives(n * k, [&](int at) { return Value(at / k, me * k + at % k); }));

    // In place, and in stream order with copies.
    MUST(aclrtMemcpyAsync(out + me * k, 4 * k, in, 4 * k, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
    MUST(HcclAllGather(out + me * k, out, k, I32, comm, stream));
    HOLDS(gives(n * k, [&](int at) { return Value(at / k, at % k); }));
    MUST(aclrtMemcpyAsync(out, 4 * k, in, 4 * k, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
    MUST(HcclBroadcast(out, k, I32, root, comm, stream));
    MUST(HcclBarrier(comm, stream));
    MUST(HcclAllReduce(out, out, k, I32, HCCL_REDUCE_SUM, comm, stream));
    HOLDS(gives(k, [&](int at) { return n * Value(root, at); }));

    // Rank r's block has r words and starts at r * n.
    std::vector<uint64_t> counts, starts, same(n, me), matrix;
    for (int rank = 0; rank < n; rank++) counts.push_back(rank), starts.push_back(rank * n);
    MUST(HcclAllGatherV(in, me, out, counts.data(), starts.data(), I32, comm, stream));
    HOLDS(gives(n * n, [&](int at) { return at % n < at / n ? Value(at / n, at % n) : -1; }));
    MUST(HcclReduceScatterV(in, counts.data(), starts.data(), out, me, I32, HCCL_REDUCE_SUM, comm, stream));
    HOLDS(gives(me, [&](int at) { return sum(me * n + at); }));
    MUST(HcclAlltoAllV(in, counts.data(), starts.data(), I32, out, same.data(), starts.data(), I32, comm, stream));
    HOLDS(gives(n * n, [&](int at) { return at % n < me ? Value(at / n, me * n + at % n) : -1; }));
    for (int rank = 0; rank < n; rank++) matrix.insert(matrix.end(), counts.begin(), counts.end());
    MUST(HcclAlltoAllVC(in, matrix.data(), I32, out, I32, comm, stream));
    HOLDS(gives(n * me, [&](int at) { return Value(at / me, me * (me - 1) / 2 + at % me); }));

    const uint32_t next = (me + 1) % n, previous = (me + n - 1) % n;
    HcclSendRecvItem ring[] = {{HCCL_SEND, in, 2, I32, next}, {HCCL_SEND, in + 2, 3, I32, next},
        {HCCL_RECV, out, 2, I32, previous}, {HCCL_RECV, out + 2, 3, I32, previous}};
    MUST(HcclBatchSendRecv(ring, 4, comm, stream));
    HOLDS(gives(5, [&](int at) { return Value(previous, at); }));
    if (n > 1) {
        MUST(HcclGroupStart());
        MUST(HcclSend(in, k, I32, previous, comm, stream));
        MUST(HcclRecv(out, k, I32, next, comm, stream));
        MUST(HcclGroupEnd());
        HOLDS(gives(k, [&](int at) { return Value(next, at); }));
    }
    HOLDS(own.Download(in, room) == mine);
}

// A second stream may copy only after the first, which a notify holds back.
void Streams(Rank &own)
{
    int32_t *a = own.Upload({5}), *b = own.Upload({0}), *pinned;
    aclrtStream first, gate;
    aclrtEvent start, copied;
    aclrtNotify notify;
    aclrtEventRecordedStatus status;
    float ms = -1;
    MUST(aclrtMallocHost(reinterpret_cast<void **>(&pinned), 4));
    MUST(aclrtCreateStream(&first) || aclrtCreateStream(&gate) || aclrtCreateNotify(&notify, 0));
    MUST(aclrtCreateEvent(&start) || aclrtCreateEvent(&copied));
    MUST(aclrtRecordEvent(start, first));
    MUST(aclrtWaitAndResetNotify(notify, first, 0));
    MUST(aclrtMemcpyAsync(b, 4, a, 4, ACL_MEMCPY_DEVICE_TO_DEVICE, first));
    MUST(aclrtRecordEvent(copied, first));
    MUST(aclrtStreamWaitEvent(own.stream, copied));
    MUST(aclrtMemcpyAsync(pinned, 4, b, 4, ACL_MEMCPY_DEVICE_TO_HOST, own.stream));
    MUST(aclrtLaunchHostFunc(own.stream, [](void *word) { ++*static_cast<int32_t *>(word); }, pinned));
    EXPECT(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, aclrtSynchronizeStreamWithTimeout(own.stream, 50));
    MUST(aclrtQueryEventStatus(copied, &status));
    EXPECT(ACL_EVENT_RECORDED_STATUS_NOT_READY, status);
    MUST(aclrtRecordNotify(notify, gate));
    MUST(aclrtSynchronizeEvent(copied));
    MUST(aclrtSynchronizeDevice());
    EXPECT(6, *pinned);
    MUST(aclrtEventElapsedTime(&ms, start, copied));
    HOLDS(ms > 0);
    EXPECT(ACL_ERROR_INVALID_PARAM, aclrtMemcpy(pinned, 8, own.Allocate(2), 8, ACL_MEMCPY_DEVICE_TO_HOST));
    MUST(aclrtFreeHost(pinned));
}

void HostRefusals(Rank &own)
{
    const HcclComm comm = own.comm;
    const bool is950 = strstr(aclrtGetSocName(), "Ascend950") != nullptr;
    const auto engine = COMM_ENGINE_AICPU_TS;
    own.SetUp(4);
    own.Launch("refusals");
    MUST(aclrtSynchronizeStream(own.stream));
    EXPECT(400 << 20, own.job.scratchBytes);

    ThreadHandle threads[201];
    MUST(HcclThreadAcquire(comm, engine, 1, 1, threads));
    EXPECT(is950, threads[0] == own.job.main);
    EXPECT(HCCL_E_PARA, HcclThreadAcquire(comm, engine, 0, 1, threads));
    EXPECT(HCCL_E_PARA, HcclThreadAcquire(comm, COMM_ENGINE_AIV, 1, 1, threads));
    EXPECT(HCCL_E_MEMORY, HcclThreadAcquire(comm, engine, 2, 186, threads));
    EXPECT(HCCL_E_UNAVAIL, HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, 2, 40000, threads));
    EXPECT(HCCL_E_UNAVAIL, HcclThreadAcquire(comm, engine, 201, 1, threads));
    EXPECT(is950 ? HCCL_SUCCESS : HCCL_E_UNAVAIL, HcclThreadAcquire(comm, engine, 200, 1, threads));
    EXPECT(HCCL_E_PARA, HcommThreadNotifyWaitOnThread(own.job.main, 0, 0));

    const HcclChannelDesc sound = own.Describe(1 - own.rank);
    ChannelHandle channels[2];
    HcclChannelDesc descs[2] = {sound, sound};
    EXPECT(is950 ? HCCL_SUCCESS : HCCL_E_PARA, HcclChannelAcquire(comm, engine, descs, 2, channels));
    HOLDS(!is950 || (channels[0] == own.job.channels[1 - own.rank] && channels[1] != channels[0]));
    auto acquire = [&](auto damage) {
        HcclChannelDesc desc = sound;
        damage(desc);
        return HcclChannelAcquire(comm, engine, &desc, 1, channels);
    };
    EXPECT(HCCL_E_PARA, acquire([](auto &desc) { desc.notifyNum = 65; }));
    EXPECT(HCCL_E_PARA, acquire([](auto &desc) { desc.header = {}; }));
    EXPECT(HCCL_E_PARA, acquire([](auto &desc) { desc.remoteRank = 2; }));
    EXPECT(HCCL_E_PARA, acquire([](auto &desc) { desc.channelProtocol = COMM_PROTOCOL_UBOE; }));
    EXPECT(is950 ? HCCL_E_PARA : HCCL_SUCCESS, acquire([](auto &desc) { std::swap(desc.localEndpoint, desc.remoteEndpoint); }));
    EXPECT(is950 ? HCCL_E_PARA : HCCL_SUCCESS, acquire([](auto &desc) { EndpointDescInit(&desc.localEndpoint, 1); }));

    void *context, *again;
    uint64_t bytes;
    EXPECT(is950 ? HCCL_E_NOT_FOUND : HCCL_E_PARA, HcclEngineCtxGet(comm, "tag", engine, &context, &bytes));
    MUST(HcclEngineCtxCreate(comm, "tag", engine, 8, &context));
    EXPECT(HCCL_E_PARA, HcclEngineCtxCreate(comm, "tag", engine, 8, &again));
    EXPECT(HCCL_E_PARA, HcclEngineCtxCreate(comm, std::string(256, 'x').c_str(), engine, 8, &again));
    EXPECT(HCCL_E_PARA, HcclEngineCtxCopy(comm, engine, "tag", "abcd", 4, 5));
    MUST(HcclEngineCtxCopy(comm, engine, "tag", "abcd", 4, 4));
    MUST(HcclEngineCtxGet(comm, "tag", engine, &again, &bytes));
    HOLDS(again == context && bytes == 8 && memcmp(static_cast<char *>(context) + 4, "abcd", 4) == 0);
    MUST(HcclEngineCtxDestroy(comm, "tag", engine));

    int32_t word, *memory = own.Allocate(1);
    const int invalid = ACL_ERROR_INVALID_PARAM;
    EXPECT(invalid, aclrtMemcpy(&word, 4, memory, 4, ACL_MEMCPY_HOST_TO_DEVICE));
    EXPECT(invalid, aclrtMemcpy(memory, 2, &word, 4, ACL_MEMCPY_HOST_TO_DEVICE));
    EXPECT(HCCL_E_PARA, HcclAllReduce(memory, memory, 2, I32, HCCL_REDUCE_SUM, comm, own.stream));
    EXPECT(HCCL_E_PARA, HcclBroadcast(memory, 1, I32, 2, comm, own.stream));
    MUST(aclrtFree(memory));
    EXPECT(invalid, aclrtFree(memory));
    EXPECT(invalid, aclrtMemset(memory, 4, 0, 4));
    HOLDS(strstr(aclGetRecentErrMsg(), "freed") != nullptr);
    EXPECT(ACL_ERROR_RT_MEMORY_ALLOCATION, aclrtMalloc(&again, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST));
    EXPECT(ACL_ERROR_RT_INVALID_DEVICEID, aclrtSetDevice(2));
    EXPECT(HCCL_E_PTR, HcclGetRankId(comm, nullptr));
    EXPECT(HCCL_E_PARA, HcclCommDestroy(own.stream));
}
