// {{ stamp }}
// What the host hands to the device: this rank's steps, and the sizes of one call.

#ifndef OPS_HCCL_CUSTOM_H
#define OPS_HCCL_CUSTOM_H

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "common.h"

namespace ops_hccl {
constexpr uint64_t ALIGNMENT = {{ alignment }};            // Pieces start at multiples of this many bytes.
constexpr uint64_t TRANSFER_BYTES = {{ transfer_bytes }}; // The most that one transfer moves.

enum Op : uint32_t {
    RECORD,       // Sets a notify of a peer.
    WAIT,         // Waits for a notify that a peer sets.
    LOCAL_RECORD, // Sets a notify of another thread of this rank.
    LOCAL_WAIT,   // Waits for a notify of its own thread.
    COPY,         // dst = src, both on this rank.
    REDUCE,       // dst = dst op src, both on this rank.
    WRITE,        // As COPY, with dst on the peer.
    WRITE_REDUCE, // As REDUCE, with dst on the peer.
    READ,         // As COPY, with src on the peer.
    READ_REDUCE,  // As REDUCE, with src on the peer.
    MERGE,        // output = src op input, which is one reduction in a call in place.
    STAGE,        // In a call in place, moves the input that the output covers to scratch.
};

// A rank's scratch is a row of groups, each of equally wide cells. Group g is buffer SCRATCH + g.
enum Buffer : uint32_t { INPUT, OUTPUT, SCRATCH };

// Fractions of a block are counted in units, of which a block has AlgResourceCtx::grain.
struct Place {
    uint32_t buffer;
    uint32_t block;  // In scratch, the cell.
    char *group;     // In scratch, where the group starts,
    uint64_t width;  // the units of each cell,
    uint64_t offset; // and the units that precede the piece in its cell.
};

struct Step {
    Op op;
    uint32_t peer; // This rank, if the step is local.
    ThreadHandle thread;
    uint64_t through; // The channel to the peer, or the thread whose notify is set.
    uint32_t notify;
    uint32_t length; // Which of the call's counts the piece is a fraction of.
    uint64_t from;   // The piece is units from..to of some blocks in a row.
    uint64_t to;
    uint32_t blocks;
    Place src;
    Place dst;
};
} // namespace ops_hccl

// One plan, for this rank and one root. It lies in device memory, as do its steps.
struct AlgResourceCtx {
    ThreadHandle aicpuThread;
    const ops_hccl::Step *steps;
    uint64_t stepCount;
    uint64_t grain;
    uint64_t sliceBytes; // The most of each block that fits in one round.
{% if varied %}
    bool pairwise;       // Whether each pair of ranks counts its own rounds.
{% endif %}

    // The communicator, on chips whose kernels must lock it.
    char lockName[COMM_INDENTIFIER_MAX_LENGTH];

    void DeSerialize(const std::vector<char> &bytes)
    {
        std::memcpy(this, bytes.data(), sizeof(*this));
    }
};

namespace ops_hccl {
inline uint64_t ElementBytes(HcclDataType type)
{
    switch (type) {
        case HCCL_DATA_TYPE_INT8:
        case HCCL_DATA_TYPE_UINT8:
        case HCCL_DATA_TYPE_HIF8:
        case HCCL_DATA_TYPE_FP8E4M3:
        case HCCL_DATA_TYPE_FP8E5M2:
        case HCCL_DATA_TYPE_FP8E8M0:
            return 1;
        case HCCL_DATA_TYPE_INT16:
        case HCCL_DATA_TYPE_UINT16:
        case HCCL_DATA_TYPE_FP16:
        case HCCL_DATA_TYPE_BFP16:
            return 2;
        case HCCL_DATA_TYPE_INT32:
        case HCCL_DATA_TYPE_UINT32:
        case HCCL_DATA_TYPE_FP32:
            return 4;
        case HCCL_DATA_TYPE_INT64:
        case HCCL_DATA_TYPE_UINT64:
        case HCCL_DATA_TYPE_FP64:
            return 8;
        case HCCL_DATA_TYPE_INT128:
            return 16;
        default:
            return 0;
    }
}

// Where, in bytes, fraction units / grain of so many bytes starts.
inline uint64_t FractionStart(uint64_t units, uint64_t grain, uint64_t bytes)
{
    using Wide = unsigned __int128;
    const Wide step = Wide(grain) * ALIGNMENT;
    return std::min(bytes, static_cast<uint64_t>((Wide(units) * bytes + step - 1) / step) * ALIGNMENT);
}

// The user's buffers in one call. Each is a row of blocks.
struct Call {
    const OpParam &param;
    const uint64_t element = ElementBytes(param.dataType);

{% if varied %}
    // A V variant's sizes follow its OpParam, in elements: where each block of the input starts, the same for the
    // output, the counts of both, and the whole matrix of counts if the call has one.
    const uint64_t *Sizes() const
    {
        const bool varied = param.opType == HCCL_CMD_ALLGATHER_V || param.opType == HCCL_CMD_REDUCE_SCATTER_V
                            || param.opType == HCCL_CMD_ALLTOALLV || param.opType == HCCL_CMD_ALLTOALLVC;
        return varied ? reinterpret_cast<const uint64_t *>(&param + 1) : nullptr;
    }

    uint64_t Bytes(uint64_t length) const
    {
        return (Sizes() != nullptr ? Sizes()[2 * param.rankSize + length] : param.count) * element;
    }
{% else %}
    uint64_t Bytes(uint64_t) const
    {
        return param.count * element;
    }
{% endif %}

    char *Block(uint32_t buffer, uint64_t block) const
    {
{% if varied %}
        const uint64_t start = Sizes() != nullptr ? Sizes()[buffer * param.rankSize + block] : block * param.count;
{% else %}
        const uint64_t start = block * param.count;
{% endif %}
        return static_cast<char *>(buffer == INPUT ? param.inputPtr : param.outputPtr) + start * element;
    }

    // The block of a buffer at which the other buffer starts in a call in place.
    uint32_t OwnBlock(uint32_t buffer) const
    {
        switch (param.opType) {
            case HCCL_CMD_REDUCE_SCATTER:
            case HCCL_CMD_REDUCE_SCATTER_V:
            case HCCL_CMD_SCATTER:
                return buffer == INPUT ? param.myRank : 0;
            case HCCL_CMD_ALLGATHER:
            case HCCL_CMD_ALLGATHER_V:
            case HCCL_CMD_GATHER:
                return buffer == OUTPUT ? param.myRank : 0;
            default:
                return 0;
        }
    }

    bool InPlace() const
    {
        return param.inputPtr != nullptr && param.outputPtr != nullptr
               && Block(INPUT, OwnBlock(INPUT)) == Block(OUTPUT, OwnBlock(OUTPUT));
    }
};
} // namespace ops_hccl

#endif // OPS_HCCL_CUSTOM_H
