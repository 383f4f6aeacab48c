// A user's test program: program SYMBOL CALLS threads|processes [RANKS [ordered|unordered]]
// With the last, the calls take turns on two streams.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "seeded.h"

namespace {

constexpr uint64_t COUNT = 250;
using AllReduce = int (*)(void *, void *, uint64_t, HcclDataType, HcclReduceOp, HcclComm, aclrtStream);
using AllGatherV = int (*)(void *, uint64_t, void *, const uint64_t *, const uint64_t *, HcclDataType, HcclComm, aclrtStream);

struct Shared {
    HcclRootInfo root;
    uint32_t known, finished;
} *shared;
const char *symbol, *twoStreams;
void *function;
uint32_t calls, ranks;

int Rank(uint32_t rank)
{
    TRY(aclrtSetDevice(rank));
    if (rank == 0) {
        TRY(HcclGetRootInfo(&shared->root));
        __atomic_store_n(&shared->known, 1, __ATOMIC_SEQ_CST);
    }
    while (!__atomic_load_n(&shared->known, __ATOMIC_SEQ_CST)) {
        usleep(1000);
    }
    HcclComm comm;
    aclrtStream stream, other;
    void *input, *output;
    float numbers[COUNT];
    uint64_t counts[MAX_RANKS], starts[MAX_RANKS];
    TRY(HcclCommInitRootInfo(ranks, &shared->root, rank, &comm));
    TRY(aclrtCreateStream(&stream));
    TRY(twoStreams ? aclrtCreateStream(&other) : 0);
    TRY(aclrtMalloc(&input, sizeof numbers, ACL_MEM_MALLOC_HUGE_FIRST));
    TRY(aclrtMalloc(&output, sizeof numbers, ACL_MEM_MALLOC_HUGE_FIRST));
    for (uint64_t index = 0; index < COUNT; index++) {
        numbers[index] = 1;
        counts[index % MAX_RANKS] = index % MAX_RANKS + 1;
        starts[index % MAX_RANKS] = index % MAX_RANKS * 20;
    }
    TRY(aclrtMemcpy(input, sizeof numbers, numbers, sizeof numbers, ACL_MEMCPY_HOST_TO_DEVICE));
    const bool gathers = std::strstr(symbol, "Gather");
    for (uint32_t call = 0; call < calls; call++) {
        TRY(gathers ? AllGatherV(function)(input, counts[rank], output, counts, starts, HCCL_DATA_TYPE_FP32, comm, stream)
                    : AllReduce(function)(input, output, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
        if (twoStreams && call + 1 < calls) {
            // The pause makes the kernels run in turn, but is no order.
            TRY(std::strcmp(twoStreams, "ordered") == 0 ? aclrtSynchronizeStream(stream) : usleep(200000));
            std::swap(stream, other);
        }
    }
    TRY(twoStreams ? aclrtSynchronizeStream(other) : 0);
    TRY(aclrtSynchronizeStream(stream));
    TRY(aclrtMemcpy(numbers, sizeof numbers, output, sizeof numbers, ACL_MEMCPY_DEVICE_TO_HOST));
    std::printf("rank %u has %g\n", rank, numbers[0]);
    // A peer may still be reading this rank's scratch.
    __atomic_add_fetch(&shared->finished, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&shared->finished, __ATOMIC_SEQ_CST) < ranks) {
        usleep(1000);
    }
    TRY(HcclCommDestroy(comm));
    TRY(aclrtFree(input));
    TRY(aclrtFree(output));
    return numbers[0] != (gathers ? 1 : ranks);
}

} // namespace

int main(int count, char **words)
{
    symbol = words[1];
    calls = std::atoi(words[2]);
    const bool forks = std::strcmp(words[3], "processes") == 0;
    function = std::strcmp(symbol, "HcclAllReduce") ? dlsym(dlopen("libseeded.so", RTLD_NOW), symbol) : (void *)HcclAllReduce;
    shared = static_cast<Shared *>(mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    ranks = count > 4 ? std::atoi(words[4]) : 3;
    twoStreams = count > 5 ? words[5] : nullptr;
    TRY(forks ? 0 : aclInit(nullptr));
    pthread_t threads[MAX_RANKS];
    for (uintptr_t rank = 0; rank < ranks; rank++) {
        if (!forks) {
            const auto run = [](void *rank) { return reinterpret_cast<void *>(intptr_t(Rank(uintptr_t(rank)))); };
            pthread_create(&threads[rank], nullptr, run, reinterpret_cast<void *>(rank));
        } else if (fork() == 0) {
            return aclInit(nullptr) || Rank(rank);
        }
    }
    bool failed = false;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        void *result = nullptr;
        int status = 0;
        forks ? wait(&status) : pthread_join(threads[rank], &result);
        failed |= result || status;
    }
    return failed;
}
