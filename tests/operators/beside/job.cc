// A job that mixes collectives: job RANKS STEP...
// It is linked with HCCL, or with BY_DLOPEN finds its functions as torch_npu does.
#include <acl/acl.h>
#include <dlfcn.h>
#include <hccl/hccl.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#ifdef BY_DLOPEN
#define FIND(name) reinterpret_cast<decltype(&name)>(dlsym(dlopen("libhccl.so", RTLD_LAZY), #name))
#else
#define FIND(name) name
#endif

#define TRY(call) \
    if (const int status = (call)) { \
        std::printf("line %d gave %d\n", __LINE__, status); \
        std::exit(1); \
    }

constexpr size_t COUNT = 1009;

template <typename T> struct Buffer {
    std::vector<T> host;
    void *device = nullptr;

    Buffer(size_t blocks, T value) : host(blocks * COUNT)
    {
        TRY(aclrtMalloc(&device, host.size() * sizeof(T), ACL_MEM_MALLOC_HUGE_FIRST));
        Fill(value);
    }

    void Fill(T value)
    {
        host.assign(host.size(), value);
        const size_t bytes = host.size() * sizeof(T);
        TRY(aclrtMemcpy(device, bytes, host.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    }

    // Block n must hold first + n.
    void Expect(aclrtStream stream, T first)
    {
        const size_t bytes = host.size() * sizeof(T);
        TRY(aclrtSynchronizeStream(stream));
        TRY(aclrtMemcpy(host.data(), bytes, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
        for (size_t nth = 0; nth < host.size(); ++nth) {
            TRY(host[nth] != first + T(nth / COUNT));
        }
    }
};

void Rank(int rank, int ranks, HcclComm comm, char **steps)
{
    aclrtStream stream;
    TRY(aclrtSetDevice(rank) || aclrtCreateStream(&stream));
    const int sum = ranks * (ranks - 1) / 2;
    for (; *steps != nullptr; ++steps) {
        const std::string step = *steps;
        Buffer<float> input(1, rank), output(1, -1), blocks(ranks, rank), gathered(ranks, -1);
        const auto allReduce = [&](void *to) {
            TRY(FIND(HcclAllReduce)(input.device, to, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
        };
        const auto allGather = [&] {
            TRY(FIND(HcclAllGather)(input.device, gathered.device, COUNT, HCCL_DATA_TYPE_FP32, comm, stream));
        };
        if (step == "sum") {
            // Only some ranks are in place.
            Buffer<float> &result = rank % 2 == 0 ? output : input;
            allReduce(result.device);
            result.Expect(stream, sum);
        } else if (step == "int64") {
            Buffer<int64_t> wide(1, rank);
            TRY(FIND(HcclAllReduce)(wide.device, wide.device, COUNT, HCCL_DATA_TYPE_INT64, HCCL_REDUCE_SUM, comm, stream));
            wide.Expect(stream, sum);
        } else if (step == "gather") {
            allGather();
            gathered.Expect(stream, 0);
        } else if (step == "exchange") {
            const HcclDataType type = HCCL_DATA_TYPE_FP32;
            TRY(FIND(HcclAlltoAll)(blocks.device, COUNT, type, gathered.device, COUNT, type, comm, stream));
            gathered.Expect(stream, 0);
        } else {
            aclmdlRI graph;
            TRY(step != "graph" || aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL));
            allReduce(output.device);
            allGather();
            TRY(aclmdlRICaptureEnd(stream, &graph));
            for (int more : {1, 2, 3}) {
                input.Fill(rank + more);
                TRY(aclmdlRIExecuteAsync(graph, stream));
                output.Expect(stream, sum + more * ranks);
                gathered.Expect(stream, more);
            }
        }
    }
}

int main(int, char **words)
{
    const int ranks = std::atoi(words[1]);
    std::vector<int32_t> devices;
    for (int rank = 0; rank < ranks; ++rank) {
        devices.push_back(rank);
    }
    std::vector<HcclComm> comms(ranks);
    TRY(aclInit(nullptr) || HcclCommInitAll(ranks, devices.data(), comms.data()));
    std::vector<std::thread> threads;
    for (int rank = 0; rank < ranks; ++rank) {
        threads.emplace_back(Rank, rank, ranks, comms[rank], words + 2);
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}
