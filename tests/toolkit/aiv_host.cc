// The host's calls for AIV kernels.
//
//     aiv_host SCENARIO OBJECT
#include <acl/acl.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <future>
#include <iterator>
#include <thread>
#include <vector>

#include "rig.h"

using Words = std::vector<int32_t>;

static const char *object;
static thread_local aclrtStream stream;

static aclrtFuncHandle Find(const char *name, aclrtBinHandle binary = nullptr)
{
    aclrtFuncHandle function;
    if (!binary) MUST(aclrtBinaryLoadFromFile(object, nullptr, &binary));
    MUST(aclrtBinaryGetFunction(binary, name, &function));
    return function;
}

static void *Upload(const Words &words)
{
    void *memory;
    MUST(aclrtMalloc(&memory, 4 * words.size(), ACL_MEM_MALLOC_HUGE_FIRST));
    MUST(aclrtMemcpy(memory, 4 * words.size(), words.data(), 4 * words.size(), ACL_MEMCPY_HOST_TO_DEVICE));
    return memory;
}

static Words Download(void *memory, size_t count)
{
    Words words(count);
    MUST(aclrtSynchronizeStream(stream));
    MUST(aclrtMemcpy(words.data(), 4 * count, memory, 4 * count, ACL_MEMCPY_DEVICE_TO_HOST));
    return words;
}

static void Launch(const char *name, void *output, void *input)
{
    void *arguments[] = {output, input};
    MUST(aclrtLaunchKernelWithHostArgs(Find(name), 1, stream, nullptr, arguments, sizeof arguments, nullptr, 0));
}

static void Loaders()
{
    std::ifstream file(object, std::ios::binary);
    const std::string bytes{std::istreambuf_iterator<char>(file), {}};
    aclrtBinHandle binaries[3], none;
    const aclrtBinary created = aclrtCreateBinary(bytes.data(), bytes.size());
    MUST(aclrtBinaryLoad(created, &binaries[0]));
    MUST(aclrtDestroyBinary(created));
    MUST(aclrtBinaryLoadFromData(bytes.data(), bytes.size(), nullptr, &binaries[1]));
    MUST(aclrtBinaryLoadFromFile(object, nullptr, &binaries[2]));
    HOLDS(aclrtBinaryLoad(created, &none) != 0);
    HOLDS(aclrtBinaryLoadFromData(bytes.data(), 200, nullptr, &none) != 0);
    HOLDS(aclrtBinaryGetFunction(binaries[0], "Absent", &none) != 0);
    HOLDS(aclrtBinaryGetFunction(binaries[0], "Mangled", &none) != 0);

    const int32_t chip = std::strstr(aclrtGetSocName(), "950") ? 310 : 220;
    const Words expected = {1, 600, -7, 200, 0, 2, chip, 1, 600, -7, 200, 1, 2, chip};
    struct {
        bool flag;
        void *output;
        uint16_t small;
        int32_t word;
        uint8_t last;
    } echo = {true, nullptr, 600, -7, 200};
    aclrtLaunchKernelAttr attributes[] = {{ACL_RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE, {1}}, {ACL_RT_LAUNCH_KERNEL_ATTR_TIMEOUT_US}};
    attributes[1].value.timeoutUs = {0, 1};
    aclrtLaunchKernelCfg config = {attributes, 2};
    for (aclrtBinHandle binary : binaries) {
        echo.output = Upload(Words(14));
        MUST(aclrtLaunchKernelWithHostArgs(Find("Echo", binary), 2, stream, &config, &echo, 25, nullptr, 0));
        HOLDS(Download(echo.output, 14) == expected);
        MUST(aclrtBinaryUnLoad(binary));
    }
    HOLDS(aclrtLaunchKernelWithHostArgs(Find("Echo"), 2, stream, &config, &echo, 24, nullptr, 0) != 0);

    aclrtArgsHandle list;
    aclrtParamHandle parameter;
    const auto append = [&](auto &value) { MUST(aclrtKernelArgsAppend(list, &value, sizeof value, &parameter)); };
    echo.output = Upload(Words(14));
    MUST(aclrtKernelArgsInit(Find("Echo"), &list));
    append(echo.flag), append(echo.output), append(echo.small), append(echo.word), append(echo.last);
    MUST(aclrtKernelArgsFinalize(list));
    MUST(aclrtLaunchKernelWithConfig(Find("Echo"), 2, stream, nullptr, list, nullptr));
    HOLDS(Download(echo.output, 14) == expected);
}

static void Results()
{
    void *input = Upload({0, 1, 2, 3, 4, 5, 6, 7}), *output = Upload(Words(16));
    Launch("Rows", output, input);
    HOLDS(Download(output, 16) == Words({-1, 0, 1, -1, -1, -1, -1, -1, -1, 4, 5, -1, -1, -1, -1, -1}));
    Launch("Clamp", output, input);
    HOLDS(Download(output, 8) == Words({3, 3, 4, 6, 8, 9, 9, 9}));
}

// Flags are cleared in large ranges, which the toolkit does not write byte by byte.
static void Zeros()
{
    Words expected(1 << 17, 7);
    void *memory = Upload(expected);
    MUST(aclrtMemset(static_cast<int32_t *>(memory) + 5, 400000, 0, 400000));
    std::fill_n(expected.begin() + 5, 100000, 0);
    HOLDS(Download(memory, expected.size()) == expected);
}

static void Replays()
{
    void *sum = Upload({0}), *step = Upload({5});
    aclmdlRI model;
    MUST(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    Launch("Accumulate", sum, step);
    MUST(aclmdlRICaptureEnd(stream, &model));
    HOLDS(Download(sum, 1)[0] == 0);
    for (int replay = 0; replay < 3; replay++) {
        MUST(aclmdlRIExecuteAsync(model, stream));
    }
    HOLDS(Download(sum, 1)[0] == 15);
}

// Reads the bits of floats, and prints what each unit makes of them.
static void Rounding()
{
    Words bits;
    for (int32_t word; scanf("%d", &word) == 1;) {
        bits.push_back(word);
    }
    for (bool isScalar : {false, true}) {
        struct {
            void *output, *input;
            uint32_t count;
            bool isScalar;
        } round = {Upload(Words(2 * bits.size())), Upload(bits), uint32_t(bits.size()), isScalar};
        MUST(aclrtLaunchKernelWithHostArgs(Find("Round"), 1, stream, nullptr, &round, sizeof round, nullptr, 0));
        for (int32_t word : Download(round.output, 2 * bits.size())) {
            printf("%d\n", word);
        }
    }
}

static void WrongMode()
{
    MUST(aclrtLaunchKernelWithHostArgs(Find("WrongMode"), 1, stream, nullptr, nullptr, 0, nullptr, 0));
    HOLDS(aclrtSynchronizeStream(stream) != 0);
}

// Each of two ranks offers two memories in turn, reads the peer's, and prints what its channels list.
static void Channels(uint32_t rank, const HcclRootInfo &root)
{
    HcclComm comm;
    MUST(aclrtSetDevice(rank));
    MUST(aclrtCreateStream(&stream));
    MUST(HcclCommInitRootInfo(2, &root, rank, &comm));
    uint32_t *layers, layerCount, linkCount = 0;
    CommLink *links;
    MUST(HcclRankGraphGetLayers(comm, &layers, &layerCount));
    for (uint32_t index = 0; index < layerCount && linkCount == 0; index++) {
        MUST(HcclRankGraphGetLinks(comm, layers[index], rank, 1 - rank, &links, &linkCount));
    }
    std::string said;
    void *mapped = nullptr;
    for (const CommLink &link : std::vector<CommLink>(links, links + linkCount)) {
        said += " protocol " + std::to_string(link.linkAttr.linkProtocol) + ":";
        for (const std::string tag : {"a", "b"}) {
            const std::string name = tag + std::to_string(link.linkAttr.linkProtocol);
            const int32_t own = 10 + rank;
            CommMem memory = {COMM_MEM_TYPE_DEVICE, nullptr, 64}, *remote;
            HcclMemHandle handle;
            MUST(HcclEngineCtxCreate(comm, name.c_str(), COMM_ENGINE_AIV, 64, &memory.addr));
            MUST(aclrtMemcpy(memory.addr, 4, &own, 4, ACL_MEMCPY_HOST_TO_DEVICE));
            MUST(HcclCommMemReg(comm, name.c_str(), &memory, &handle));
            HcclChannelDesc desc;
            HcclChannelDescInit(&desc, 1);
            desc.remoteRank = 1 - rank;
            desc.channelProtocol = link.linkAttr.linkProtocol;
            desc.localEndpoint = link.srcEndpointDesc;
            desc.remoteEndpoint = link.dstEndpointDesc;
            desc.memHandles = &handle;
            desc.memHandleNum = 1;
            ChannelHandle channel, again;
            if (HcclChannelAcquire(comm, COMM_ENGINE_AIV, &desc, 1, &channel) != HCCL_SUCCESS) {
                said += " refused";
                break;
            }
            MUST(HcclChannelAcquire(comm, COMM_ENGINE_AIV, &desc, 1, &again));
            HOLDS(again == channel);
            uint32_t count;
            char **tags;
            MUST(HcclChannelGetRemoteMems(comm, channel, &count, &remote, &tags));
            HOLDS(tags[count - 1] == (std::strstr(aclrtGetSocName(), "950") ? name : "HcclBuffer"));
            said += " " + std::to_string(count);
            // Such a channel has a send queue, and maps nothing.
            if (desc.channelProtocol == COMM_PROTOCOL_UB_CTP) continue;
            void *sum = Upload({100});
            mapped = remote[count - 1].addr;
            Launch("Accumulate", sum, mapped);
            HOLDS(Download(sum, 1)[0] == int32_t(111 - rank));
        }
    }
    MUST(HcclBarrier(comm, stream));
    MUST(aclrtSynchronizeStream(stream));
    // What a peer has mapped outlives its owner's communicator.
    static std::promise<void> destroyed;
    if (rank == 0) {
        puts(said.c_str() + 1);
        MUST(HcclCommDestroy(comm));
        destroyed.set_value();
    } else if (mapped != nullptr) {
        destroyed.get_future().wait();
        void *sum = Upload({100});
        Launch("Accumulate", sum, mapped);
        HOLDS(Download(sum, 1)[0] == 110);
    }
}

int main(int, char **argv)
{
    const std::string scenario = argv[1];
    object = argv[2];
    MUST(aclInit(nullptr));
    MUST(aclrtSetDevice(0));
    MUST(aclrtCreateStream(&stream));
    if (scenario == "Channels") {
        HcclRootInfo root;
        MUST(HcclGetRootInfo(&root));
        std::thread other(Channels, 1, root);
        Channels(0, root);
        other.join();
    }
    if (scenario == "Loaders") Loaders();
    if (scenario == "Results") Results();
    if (scenario == "Zeros") Zeros();
    if (scenario == "Replays") Replays();
    if (scenario == "Rounding") Rounding();
    if (scenario == "WrongMode") WrongMode();
}
