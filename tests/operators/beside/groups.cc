// A job whose data-parallel groups all sum at once, each in its own sub-communicator: groups TP DP
#include <acl/acl.h>
#include <hccl/hccl.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define TRY(call) \
    if (const int status = (call)) { \
        std::printf("line %d gave %d\n", __LINE__, status); \
        std::exit(1); \
    }

void Rank(uint32_t rank, uint32_t tp, uint32_t dp, HcclComm world)
{
    aclrtStream stream;
    TRY(aclrtSetDevice(rank) || aclrtCreateStream(&stream));
    std::vector<uint32_t> members;
    float sum = 0;
    for (uint32_t member = rank % tp; member < tp * dp; member += tp) {
        members.push_back(member);
        sum += member;
    }
    HcclCommConfig config;
    HcclCommConfigInit(&config);
    HcclComm group;
    TRY(HcclCreateSubCommConfig(&world, dp, members.data(), rank % tp + 1, rank / tp, &config, &group));

    std::vector<float> host(1009, rank);
    const size_t bytes = host.size() * sizeof(float);
    void *device = nullptr;
    TRY(aclrtMalloc(&device, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    TRY(aclrtMemcpy(device, bytes, host.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    TRY(HcclAllReduce(device, device, host.size(), HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, group, stream));
    TRY(aclrtSynchronizeStream(stream));
    TRY(aclrtMemcpy(host.data(), bytes, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
    for (float element : host) {
        TRY(element != sum);
    }
}

int main(int, char **words)
{
    const uint32_t tp = std::atoi(words[1]), dp = std::atoi(words[2]);
    std::vector<int32_t> devices;
    for (uint32_t rank = 0; rank < tp * dp; ++rank) {
        devices.push_back(rank);
    }
    std::vector<HcclComm> comms(devices.size());
    TRY(aclInit(nullptr) || HcclCommInitAll(devices.size(), devices.data(), comms.data()));
    std::vector<std::thread> threads;
    for (uint32_t rank = 0; rank < tp * dp; ++rank) {
        threads.emplace_back(Rank, rank, tp, dp, comms[rank]);
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}
