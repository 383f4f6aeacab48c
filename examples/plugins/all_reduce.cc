// A plain HCCL program, which knows nothing of plugins: one thread for each device sums some numbers.
//
//     g++ -I$ASCEND_HOME_PATH/include all_reduce.cc -L$ASCEND_HOME_PATH/lib64 -lhccl -lascendcl -pthread
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <acl/acl.h>
#include <hccl/hccl.h>

#define CHECK(call)                                      \
    if ((call) != 0) {                                   \
        std::fprintf(stderr, "failed: %s\n", #call);     \
        std::_Exit(1);                                   \
    }

constexpr uint32_t COUNT = 4096, MAX_RANKS = 64;

static void Rank(int rank, int ranks, HcclComm comm)
{
    float numbers[COUNT];
    for (uint32_t at = 0; at < COUNT; at++) {
        numbers[at] = at + rank;
    }
    void *send, *receive;
    aclrtStream stream;
    CHECK(aclrtSetDevice(rank));
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMalloc(&send, sizeof numbers, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMalloc(&receive, sizeof numbers, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(send, sizeof numbers, numbers, sizeof numbers, ACL_MEMCPY_HOST_TO_DEVICE));

    CHECK(HcclAllReduce(send, receive, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));

    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtMemcpy(numbers, sizeof numbers, receive, sizeof numbers, ACL_MEMCPY_DEVICE_TO_HOST));
    for (uint32_t at = 0; at < COUNT; at++) {
        CHECK(numbers[at] != at * ranks + ranks * (ranks - 1) / 2);
    }
    CHECK(HcclCommDestroy(comm));
}

int main()
{
    uint32_t ranks;
    int32_t devices[MAX_RANKS];
    HcclComm comms[MAX_RANKS];
    std::thread threads[MAX_RANKS];
    CHECK(aclInit(nullptr));
    CHECK(aclrtGetDeviceCount(&ranks));
    CHECK(ranks > MAX_RANKS);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        devices[rank] = rank;
    }
    CHECK(HcclCommInitAll(ranks, devices, comms));
    for (uint32_t rank = 0; rank < ranks; rank++) {
        threads[rank] = std::thread(Rank, rank, ranks, comms[rank]);
    }
    for (uint32_t rank = 0; rank < ranks; rank++) {
        threads[rank].join();
    }
    std::printf("the sums are right on %u ranks\n", ranks);
}
