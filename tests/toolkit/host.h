// One rank of the test program, with an operator that is set up and launched as real ones are.
#include <vector>

#include "rig.h"

using Words = std::vector<int32_t>;

struct Rank {
    uint32_t rank, ranks;
    HcclComm comm = nullptr;
    aclrtStream stream = nullptr;
    Job job = {};
    ThreadHandle mainOnHost = 0;

    int32_t *Allocate(uint64_t count);
    int32_t *Upload(const Words &words);
    // Waits for the stream first.
    Words Download(const int32_t *memory, uint64_t count);
    HcclChannelDesc Describe(uint32_t peer);
    void SetUp(uint64_t count);
    void Launch(const char *step);
};

void BuiltIns(Rank &own);
void Streams(Rank &own);
void HostRefusals(Rank &own);
