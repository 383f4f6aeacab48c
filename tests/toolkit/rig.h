// What the test program and its kernel share.
#include <hccl/hccl.h>
#include <hccl/hccl_rank_graph.h>
#include <hccl/hccl_res_expt.h>
#include <hcomm/hcomm_primitives_expt.h>

#include <string>

// Ends the process unless a call gives this result.
#define EXPECT(result, ...) Expect((result), (__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define MUST(...) EXPECT(0, __VA_ARGS__)
#define HOLDS(...) EXPECT(1, __VA_ARGS__)

static void Expect(long long wanted, long long found, const char *text, int line)
{
    if (wanted == found) return;
    fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, text, found, wanted);
    _Exit(3);
}

constexpr uint32_t MOST = 16;

// One rank's resources. The arrays are by peer.
struct Job {
    char step[32];
    char comm[COMM_NAME_MAX_LENGTH];
    uint32_t rank, ranks;
    ThreadHandle main, stream, unexported, workers[MOST];
    ChannelHandle channels[MOST];
    char *scratch, *remote[MOST], *registered;
    uint64_t scratchBytes, count;
    int32_t *input, *output;
};

// Both sides define these, and no device may see the host's or another's.
int Side();
inline int &Launches()
{
    static int launches = 0;
    return launches;
}
