// An AllReduce that keeps every rule of the hardware, and variants that each break one. Each is
// exported under its own name. A comment of the form `line: NAME` marks the line that must be blamed.
#pragma once

#include <cstdint>

#include <hccl/hccl.h>
#include <hcomm/hcomm_primitives.h>

#define VARIANTS(X) \
    X(Right) X(TwoLibraries) X(NotInModel) X(KeepsLock) X(TwoPosters) X(Overfull) X(LongThread) X(LateRecord) \
    X(FourNotifies) X(OneNotify) X(ManyNotifies) X(ThreadNotifies) X(DeviceNotifies) X(OneEnd) X(Diagnoses) \
    X(TriesDiagnosis) X(UserSource) X(ReadsAndReduces) X(Reads) X(Drains) X(DrainsLate) X(Unanswered) X(Duplicate) \
    X(Registers) X(LargeArguments) X(FixedTimeout) X(CopiesOntoItself)

#define NAME(name) name,
enum class Variant { VARIANTS(NAME) };
#undef NAME

constexpr uint32_t MAX_RANKS = 16;

struct Resources {
    // The main thread has the rank's own index, and each other one serves that peer.
    ThreadHandle threads[MAX_RANKS], launcher;
    ChannelHandle channels[MAX_RANKS];
    char *scratch[MAX_RANKS];
    char name[COMM_NAME_MAX_LENGTH];
    uint32_t rank, ranks, timeout;
};

struct Param {
    Variant variant;
    Resources resources;
    ThreadHandle stream;
    char *input, *output;
    uint64_t count;
};

// The host's last wait, from a library of its own.
int Close(ThreadHandle stream, uint32_t timeout);

#define TRY(call) \
    if (int status = (call)) { \
        return status; \
    }
