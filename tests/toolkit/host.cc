// Usage: host SCENARIO RANKS [threads|processes|table FILE|all]
#include <map>
#include <pthread.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include "host.h"

int Side() { return 1; }

int32_t *Rank::Allocate(uint64_t count)
{
    void *memory = nullptr;
    MUST(aclrtMalloc(&memory, 4 * count, ACL_MEM_MALLOC_HUGE_ONLY));
    return static_cast<int32_t *>(memory);
}

int32_t *Rank::Upload(const Words &words)
{
    int32_t *memory = Allocate(words.size());
    MUST(aclrtMemcpy(memory, 4 * words.size(), words.data(), 4 * words.size(), ACL_MEMCPY_HOST_TO_DEVICE));
    return memory;
}

Words Rank::Download(const int32_t *memory, uint64_t count)
{
    Words words(count);
    MUST(aclrtSynchronizeStream(stream));
    MUST(aclrtMemcpy(words.data(), 4 * count, memory, 4 * count, ACL_MEMCPY_DEVICE_TO_HOST));
    return words;
}

HcclChannelDesc Rank::Describe(uint32_t peer)
{
    uint32_t *layers, layerCount, linkCount = 0;
    CommLink *links = nullptr;
    MUST(HcclRankGraphGetLayers(comm, &layers, &layerCount));
    for (uint32_t at = 0; at < layerCount && linkCount == 0; at++) {
        MUST(HcclRankGraphGetLinks(comm, layers[at], rank, peer, &links, &linkCount));
    }
    HOLDS(linkCount > 0);
    HcclChannelDesc desc;
    MUST(HcclChannelDescInit(&desc, 1));
    desc.remoteRank = peer;
    desc.channelProtocol = links->linkAttr.linkProtocol;
    desc.localEndpoint = links->srcEndpointDesc;
    desc.remoteEndpoint = links->dstEndpointDesc;
    desc.notifyNum = 3;
    return desc;
}

void Rank::SetUp(uint64_t count)
{
    job.rank = rank, job.ranks = ranks, job.count = count;
    job.input = Allocate(count * ranks), job.output = Allocate(count);
    MUST(HcclGetCommName(comm, job.comm));
    MUST(HcclGetHcclBuffer(comm, reinterpret_cast<void **>(&job.scratch), &job.scratchBytes));
    MUST(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, stream, 1, &job.unexported));
    MUST(HcclThreadExportToCommEngine(comm, 1, &job.unexported, COMM_ENGINE_AICPU_TS, &job.stream));
    ThreadHandle threads[1 + MOST];
    MUST(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 1 + ranks, 1 + ranks, threads));
    job.main = threads[0];
    MUST(HcclThreadExportToCommEngine(comm, 1, &job.main, COMM_ENGINE_CPU_TS, &mainOnHost));

    HcclMemHandle registered = nullptr;
    const CommMem word = {COMM_MEM_TYPE_DEVICE, Upload({int32_t(100 + rank)}), 4};
    const bool is950 = strstr(aclrtGetSocName(), "Ascend950") != nullptr;
    if (is950) MUST(HcclCommMemReg(comm, "word", &word, &registered));
    // Each rank lists its peers in an order of its own.
    std::vector<HcclChannelDesc> descs;
    for (uint32_t step = 1; step < ranks; step++) {
        descs.push_back(Describe((rank + step) % ranks));
        descs.back().memHandles = &registered, descs.back().memHandleNum = is950;
    }
    ChannelHandle channels[MOST];
    if (ranks > 1) MUST(HcclChannelAcquire(comm, COMM_ENGINE_AICPU_TS, descs.data(), descs.size(), channels));
    for (uint32_t at = 0; at < descs.size(); at++) {
        const uint32_t peer = descs[at].remoteRank;
        uint64_t bytes;
        job.channels[peer] = channels[at], job.workers[peer] = threads[1 + peer];
        MUST(HcclChannelGetHcclBuffer(comm, channels[at], reinterpret_cast<void **>(&job.remote[peer]), &bytes));
        EXPECT(job.scratchBytes, bytes);
        if (!is950) continue;
        uint32_t memoryCount;
        CommMem *memories;
        char **tags;
        MUST(HcclChannelGetRemoteMems(comm, channels[at], &memoryCount, &memories, &tags));
        HOLDS(memoryCount == 2 && memories[0].addr == job.remote[peer] && strcmp(tags[1], "word") == 0);
        job.registered = static_cast<char *>(memories[1].addr);
    }
}

void Rank::Launch(const char *step)
{
    aclrtBinaryLoadOption option = {ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE, {}};
    aclrtBinaryLoadOptions options = {&option, 1};
    aclrtBinHandle binary;
    aclrtFuncHandle function;
    aclrtArgsHandle arguments;
    aclrtParamHandle parameter;
    MUST(strcpy_s(job.step, sizeof(job.step), step));
    MUST(aclrtBinaryLoadFromFile(getenv("DESCRIPTOR"), &options, &binary));
    MUST(aclrtBinaryGetFunction(binary, "Test", &function));
    MUST(aclrtKernelArgsInit(function, &arguments));
    MUST(aclrtKernelArgsAppend(arguments, &job, sizeof(job), &parameter));
    MUST(aclrtKernelArgsFinalize(arguments));
    MUST(HcommThreadNotifyRecordOnThread(job.unexported, mainOnHost, 0));
    MUST(aclrtLaunchKernelWithConfig(function, 1, stream, nullptr, arguments, nullptr));
    MUST(HcommThreadNotifyWaitOnThread(job.unexported, 0, 1800));
}

namespace {
void Sum(Rank &own)
{
    const int32_t count = 5003, ranks = own.ranks, rank = own.rank;
    own.SetUp(count);
    for (int32_t round = 1; round <= 3; round++) {
        Words input(count * ranks), wanted(count);
        for (int32_t at = 0; at < count * ranks; at++) input[at] = at * round + rank;
        for (int32_t at = 0; at < count; at++) wanted[at] = (rank * count + at) * round * ranks + ranks * (ranks - 1) / 2;
        MUST(aclrtMemcpy(own.job.input, 4 * input.size(), input.data(), 4 * input.size(), ACL_MEMCPY_DEFAULT));
        own.Launch("sum");
        own.Launch("sum");
        HOLDS(own.Download(own.job.output, count) == wanted);
    }
}

void Large(Rank &own)
{
    own.SetUp((128 << 20) / own.ranks / 2);
    MUST(aclrtMemset(own.job.input, 256 << 20, 1, 256 << 20));
    own.Launch("sum");
    MUST(HcclAllReduce(own.job.input, own.job.input, 64 << 20, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, own.comm, own.stream));
    MUST(aclrtSynchronizeStream(own.stream));
}

void Transfers(Rank &own)
{
    const int32_t theirs = 3 + 200 * (1 - own.rank), ours = 3 + 200 * own.rank, word = 101 - own.rank;
    own.SetUp(7);
    own.job.input = own.Upload({ours});
    own.Launch("transfers");
    const Words wanted = {theirs, 2 * theirs, word, std::max(ours, word), 2 * theirs * theirs, 0, -1};
    HOLDS(own.Download(own.job.output, 7) == wanted);
    HOLDS(own.Download(own.Allocate(1 << 20) + 500000, 2) == Words{-1, -1});
}

void Globals(Rank &own)
{
    own.SetUp(1);
    for (int launch = 1; launch <= 2; launch++) {
        own.Launch("globals");
        EXPECT(10 * launch + 2, own.Download(own.job.output, 1)[0]);
    }
    EXPECT(1, 10 * Launches() + Side());
}

void Graph(Rank &own)
{
    uint32_t *layers, layerCount, *items, count;
    std::string text = aclrtGetSocName();
    auto list = [&](const char *name) {
        text += name;
        for (uint32_t at = 0; at < count; at++) text += " " + std::to_string(items[at]);
    };
    MUST(HcclRankGraphGetLayers(own.comm, &layers, &layerCount));
    for (uint32_t at = 0; at < layerCount; at++) {
        MUST(HcclRankGraphGetInstSizeListByLayer(own.comm, layers[at], &items, &count));
        list("; sizes");
        MUST(HcclRankGraphGetRanksByLayer(own.comm, layers[at], &items, &count));
        list(", group");
        text += ", links";
        for (uint32_t peer = 0; peer < own.rank; peer++) {
            CommLink *links;
            MUST(HcclRankGraphGetLinks(own.comm, layers[at], own.rank, peer, &links, &count));
            for (CommLink *link = links; link < links + count; link++) {
                EndpointAttrDieId die;
                MUST(HcclRankGraphGetEndpointInfo(own.comm, own.rank, &link->srcEndpointDesc, ENDPOINT_ATTR_DIE_ID, 4, &die));
                text += " " + std::to_string(peer) + "/p" + std::to_string(link->linkAttr.linkProtocol) + "/d" + std::to_string(die);
            }
        }
    }
    if (own.rank == own.ranks - 1) puts(text.c_str());
}

// STEPS gives each rank's steps, as in "record,record;wait". Prints what synchronisation returns.
void Script(Rank &own)
{
    std::string steps = std::string(getenv("STEPS")) + ";";
    for (uint32_t rank = 0; rank < own.rank; rank++) steps.erase(0, steps.find(';') + 1);
    steps = steps.substr(0, steps.find(';')) + ",";
    int32_t *words = own.Allocate(8);
    const uint32_t peer = 1 - own.rank;
    for (size_t end; (end = steps.find(',')) != std::string::npos; steps.erase(0, end + 1)) {
        const std::string step = steps.substr(0, end);
        if (step == "set up") own.SetUp(8);
        else if (step == "sync") MUST(aclrtSynchronizeStream(own.stream));
        else if (step == "sleep") usleep(2500000);
        else if (step == "die") _Exit(0);
        else if (step == "leave") pthread_exit(nullptr);
        else if (step == "barrier") MUST(HcclBarrier(own.comm, own.stream));
        else if (step == "send") MUST(HcclSend(words, 8, HCCL_DATA_TYPE_INT32, peer, own.comm, own.stream));
        else if (step == "receive") MUST(HcclRecv(words, 7, HCCL_DATA_TYPE_INT32, peer, own.comm, own.stream));
        else if (step == "broadcast") MUST(HcclBroadcast(words, 8, HCCL_DATA_TYPE_INT32, own.rank, own.comm, own.stream));
        else if (step == "acquire") {
            const HcclChannelDesc desc = own.Describe(peer);
            ChannelHandle channel;
            EXPECT(HCCL_E_TIMEOUT, HcclChannelAcquire(own.comm, COMM_ENGINE_AICPU_TS, &desc, 1, &channel));
        } else if (!step.empty()) own.Launch(step.c_str());
    }
    printf("rank %u: %d\n", own.rank, aclrtSynchronizeStream(own.stream));
    fflush(stdout);
}

// The even and the odd ranks each sum among themselves, in reverse order.
void Halves(Rank &own)
{
    std::vector<uint32_t> members;
    Rank half = {0, 0, nullptr, own.stream};
    for (uint32_t rank = own.ranks; rank-- > 0;) {
        if (rank == own.rank) half.rank = members.size();
        if (rank % 2 == own.rank % 2) members.push_back(rank);
    }
    half.ranks = members.size();
    HcclCommConfig config;
    HcclCommConfigInit(&config);
    config.hcclBufferSize = 3;
    MUST(HcclCreateSubCommConfig(&own.comm, half.ranks, members.data(), 1, half.rank, &config, &half.comm));
    Sum(half);
    EXPECT(6 << 20, half.job.scratchBytes);
    MUST(HcclCommDestroy(half.comm));
}
} // namespace

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)(Rank &)> scenarios = {{"sum", Sum}, {"large", Large},
        {"transfers", Transfers}, {"globals", Globals}, {"graph", Graph}, {"script", Script}, {"halves", Halves},
        {"built-ins", BuiltIns}, {"streams", Streams}, {"refusals", HostRefusals}};
    const uint32_t ranks = atoi(argv[2]);
    const std::string mode = argc > 3 ? argv[3] : "threads";
    HcclRootInfo root;
    HcclComm all[MOST];
    int32_t devices[MOST];
    for (uint32_t rank = 0; rank < MOST; rank++) devices[rank] = rank;
    MUST(aclInit(nullptr));
    MUST(aclrtSetDevice(0));
    MUST(HcclGetRootInfo(&root));
    if (mode == "all") MUST(HcclCommInitAll(ranks, devices, all));

    auto run = [&](uint32_t rank) {
        Rank own = {rank, ranks};
        MUST(aclrtSetDevice(rank));
        if (mode == "all") own.comm = all[rank];
        else if (mode == "table") MUST(HcclCommInitClusterInfo(argv[4], rank, &own.comm));
        else MUST(HcclCommInitRootInfo(ranks, &root, rank, &own.comm));
        MUST(aclrtCreateStream(&own.stream));
        scenarios.at(argv[1])(own);
        MUST(HcclCommDestroy(own.comm));
        MUST(aclrtDestroyStream(own.stream));
        MUST(aclrtResetDevice(rank));
    };
    std::vector<std::thread> threads;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (mode == "threads" || mode == "all") threads.emplace_back(run, rank);
        else if (fork() == 0) run(rank), exit(0);
    }
    for (std::thread &thread : threads) thread.join();
    int worst = 0;
    for (int status; wait(&status) > 0;) worst = std::max(worst, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    MUST(aclFinalize());
    return worst;
}
