// An AllReduce for the vector cores. The variable SEED picks a variant, which may have one fault.
// A comment "line: NAME" marks where that fault must be reported.
#pragma once
#include <cstdint>

#define SEEDS(X)                                                                                                       \
    X(Plain) X(Unordered) X(Vector) X(Widened) X(Zeroed) X(ZeroedByHost) X(ZeroedFromContext) X(Counter) X(Handshake)  \
    X(Progress) X(ScalarFlags) X(SoftwareSync) X(Prefetch) X(RawFlag) X(ReadsData) X(SharedFlag) X(NoBarrier)          \
    X(NoQueue) X(NoScalarSync) X(NoVectorSync) X(EarlyPrefetch) X(StaleTag) X(ClearedEarly) X(ClearedLate)             \
    X(ClearedByHost) X(EqualProgress) X(OneBank) X(EarlyCount) X(SkipsSync) X(LostTail) X(WrongTag) X(StaleCache)      \
    X(Spins) X(PastBuffer) X(PastUb) X(PastContext) X(PastOutput) X(Misaligned) X(TooManyBlocks) X(NoFree)             \
    X(EventTwice) X(EventUnset) X(AtomicLeftOn) X(Crashes) X(Payload) X(LoadsOwnZeros)                                 \
    X(IntoNextBuffer) X(Together) X(AllButOne)

#define SEED_NAME(name) name,
enum Seed : uint32_t { SEEDS(SEED_NAME) };

constexpr uint32_t MAX_RANKS = 8, MAX_BLOCKS = 48, CELL = 64;

// The parts of the context. Each rank's flags and data have two banks, for odd and for even calls.
constexpr uint64_t TABLE = 0, CALL_NUMBER = 1024, SYNC_CELLS = 2048, FLAGS = 8192;
constexpr uint64_t FLAG_BANK = (MAX_RANKS + 1) * MAX_BLOCKS * CELL;
constexpr uint64_t ZEROS = FLAGS + 2 * FLAG_BANK, DATA = 128 << 10, SLOT = 1 << 20;
constexpr uint64_t CONTEXT_BYTES = DATA + 2 * MAX_RANKS * SLOT;

struct Arguments {
    uint8_t *context;
    uint8_t *input;
    uint8_t *output;
    uint64_t count;
    uint32_t rank;
    uint32_t ranks;
    Seed seed;
};
