// {{ stamp }}
// Runs each operator on RANKS devices, one thread each, and checks the numbers.
// usage: operator_test [COUNT [RANKS [ROOT]]]

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "hccl.h"

#define REQUIRE(call) \
    do { \
        if (const int status = (call)) { \
            std::fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, status); \
            std::_Exit(1); \
        } \
    } while (false)

namespace {
uint64_t count = {{ test.count }};
uint32_t ranks = {{ test.ranks }};
uint32_t root = {{ test.root }};

struct Block {
    uint32_t rank;
    uint32_t index;
};

// For each block of a rank's output, the input blocks that are summed in it.
using Sum = std::vector<Block>;
using Sums = std::vector<Sum>;

int32_t Value(Block block, uint64_t element)
{
    return static_cast<int32_t>((block.rank * 7919 + block.index * 104729 + element) % 10007);
}

void *OnDevice(const std::vector<int32_t> &data)
{
    void *memory = nullptr;
    const size_t bytes = data.size() * sizeof(int32_t);
    if (bytes > 0) {
        REQUIRE(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
        REQUIRE(aclrtMemcpy(memory, bytes, data.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    }
    return memory;
}

// On a rank without an input, the values start in the output, which is the one buffer of a broadcast.
template <typename Operator>
void Check(const char *name, uint32_t rank, uint32_t inputs, const Sums &sums, aclrtStream stream, Operator call)
{
    std::vector<int32_t> data(inputs * count);
    std::vector<int32_t> results(sums.size() * count, -1);
    std::vector<int32_t> &filled = inputs > 0 ? data : results;
    for (uint64_t nth = 0; nth < filled.size(); ++nth) {
        filled[nth] = Value({rank, uint32_t(nth / count)}, nth % count);
    }
    void *input = OnDevice(data);
    void *output = OnDevice(results);
    REQUIRE(call(input, output));
    REQUIRE(aclrtSynchronizeStream(stream));
    if (const size_t bytes = results.size() * sizeof(int32_t)) {
        REQUIRE(aclrtMemcpy(results.data(), bytes, output, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
        REQUIRE(aclrtFree(output));
    }
    REQUIRE(input == nullptr ? 0 : aclrtFree(input));
    for (uint64_t nth = 0; nth < sums.size() * count; ++nth) {
        int32_t sum = 0;
        for (const Block block : sums[nth / count]) {
            sum += Value(block, nth % count);
        }
        const int32_t found = results[nth];
        if (found != sum && !sums[nth / count].empty()) {
            std::fprintf(stderr, "%s: element %lu of rank %u is %d, not %d\n", name, nth, rank, found, sum);
            std::_Exit(1);
        }
    }
}

void RunRank(uint32_t rank, const HcclRootInfo *token)
{
    HcclComm comm = nullptr;
    aclrtStream stream = nullptr;
    REQUIRE(aclrtSetDevice(rank));
    REQUIRE(HcclCommInitRootInfo(ranks, token, rank, &comm));
    REQUIRE(aclrtCreateStream(&stream));

    const std::vector<uint64_t> counts(ranks * ranks, count);
    std::vector<uint64_t> starts;
    Sums all(1), own(1), gathered, exchanged;
    for (uint32_t peer = 0; peer < ranks; ++peer) {
        starts.push_back(peer * count);
        all[0].push_back({peer, 0});
        own[0].push_back({peer, rank});
        gathered.push_back(Sum{Block{peer, 0}});
        exchanged.push_back(Sum{Block{peer, rank}});
    }
    // clang-format off
{% set expected = {
    "AllReduce": "1, all", "Reduce": "1, rank == root ? all : Sums{}",
    "ReduceScatter": "ranks, own", "ReduceScatterV": "ranks, own",
    "AllGather": "1, gathered", "AllGatherV": "1, gathered", "Gather": "1, rank == root ? gathered : Sums{}",
    "Scatter": "rank == root ? ranks : 0, Sums{exchanged[root]}", "Broadcast": "0, Sums{gathered[root]}",
    "SendRecv": "ofSendRecv[rank].inputs, ofSendRecv[rank].sums", "Custom": "ofCustom[rank].inputs, ofCustom[rank].sums",
} %}
{% set given = {
    "sendBuf": "input", "recvBuf": "output", "buf": "output", "sendCount": "count", "recvCount": "count",
    "dataType": "HCCL_DATA_TYPE_INT32", "sendType": "HCCL_DATA_TYPE_INT32", "recvType": "HCCL_DATA_TYPE_INT32",
    "op": "HCCL_REDUCE_SUM", "sendCounts": "counts.data()", "recvCounts": "counts.data()",
    "sendCountMatrix": "counts.data()", "sendDispls": "starts.data()", "recvDispls": "starts.data()",
    "sdispls": "starts.data()", "rdispls": "starts.data()",
} %}
{% for entry in entries %}
{% if entry.table %}
    const struct { uint32_t inputs; Sums sums; } of{{ entry.form }}[] = {
{% for row in entry.table %}
        {{ row }},
{% endfor %}
    };
    REQUIRE(ranks != {{ entry.table | length }});
{% endif %}
    Check("{{ entry.symbol }}", rank, {{ expected[entry.form] or "ranks, exchanged" }}, stream, [&](void *input, void *output) {
        return {{ entry.symbol }}({% for name in entry.names %}{{ given[name] or name }}{{ ", " if not loop.last }}{% endfor %});
    });
{% endfor %}
    // clang-format on

    REQUIRE(HcclCommDestroy(comm));
    REQUIRE(aclrtDestroyStream(stream));
    REQUIRE(aclrtResetDevice(rank));
}
} // namespace

int main(int argc, char **argv)
{
    count = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : count;
    ranks = argc > 2 ? std::atoi(argv[2]) : ranks;
    root = argc > 3 ? std::atoi(argv[3]) : root;
    REQUIRE(root >= ranks);
    HcclRootInfo token;
    REQUIRE(aclInit(nullptr));
    REQUIRE(aclrtSetDevice(0));
    REQUIRE(HcclGetRootInfo(&token));
    std::vector<std::thread> threads;
    for (uint32_t rank = 0; rank < ranks; ++rank) {
        threads.emplace_back(RunRank, rank, &token);
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    REQUIRE(aclFinalize());
    std::printf("ok: %u ranks, %lu elements in a block\n", ranks, count);
    return 0;
}
