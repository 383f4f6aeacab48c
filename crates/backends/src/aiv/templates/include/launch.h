// {{ stamp }}
// What the host hands to the kernel: this rank's steps, and the sizes of one launch.

#pragma once

#include <cstdint>

namespace ops_aiv {
constexpr uint64_t ALIGNMENT = {{ alignment }}; // Pieces start at multiples of this many bytes.
constexpr uint32_t BLOCKS = {{ blocks }};     // The most that a launch has.

// Each rank has one context, which its peers map. It holds a counter for each block, two banks of flags, and two banks
// of scratch. Launches alternate between the banks, and no rank ends one before all ranks have begun it.
constexpr uint64_t CELL_BYTES = 128;
constexpr uint64_t FLAG_BANK_BYTES = 2 * {{ cells }} * CELL_BYTES;
constexpr uint64_t BANK_BYTES = {{ bank_bytes }};
constexpr uint64_t FLAGS_START = BLOCKS * CELL_BYTES;
constexpr uint64_t SCRATCH_START = FLAGS_START + 2 * FLAG_BANK_BYTES;
constexpr uint64_t CONTEXT_BYTES = SCRATCH_START + 2 * BANK_BYTES;

// The tables have all of these, and the kernel sees only the first six.
enum Op : uint32_t {
    RECORD,       // Sets a flag, of a peer or of this rank.
    WAIT,         // Waits for a flag of this rank.
    COPY,         // dst = src.
    REDUCE,       // dst = dst op src.
    SOURCE,       // A source of the next FOLD.
    FOLD,         // dst = (first SOURCE op second SOURCE) op ... src, all on this rank.
    WRITE,        // A COPY with dst on the peer.
    WRITE_REDUCE, // A REDUCE with dst on the peer.
    READ,         // A COPY with src on the peer.
    READ_REDUCE,  // A REDUCE with src on the peer.
    GUARD_RECORD, // A RECORD that only a call in place needs.
    GUARD_WAIT,   // The WAIT for it.
    LAUNCH,       // The blocks and the lanes of a launch.
    STAGE,        // In a call in place, moves the input that the output covers to scratch.
};

// A rank's scratch is a row of groups, each of equally wide cells.
enum Buffer : uint32_t { INPUT, OUTPUT, SCRATCH };

// A group of any rank, in the first lane of the first bank.
struct Group {
    uint64_t start;
    uint64_t cellBytes;
};

// Fractions of a block are counted in units, of which a block has Launch::grain.
struct Place {
    uint32_t buffer; // SCRATCH + n is entry n of Launch::groups.
    uint32_t block;  // In scratch, the cell,
    uint64_t offset; // and the units that precede the piece in it.
};

struct Step {
    uint32_t op;
    uint32_t length; // Which of the call's counts the piece is a fraction of.
    uint64_t cell;   // Where a flag is, in the first lane of the first bank.
    uint64_t from;   // The piece is units from..to of some blocks in a row.
    uint64_t to;
    uint32_t blocks;
    uint32_t sources; // Of a FOLD.
    Place src;
    Place dst;
};

// A launch runs the plan in several lanes. Each has its own blocks, flags, scratch, and slice of the data.
struct Launch {
    uint64_t context;
    uint64_t steps;
    uint64_t groups;
    uint64_t buffers[2];  // Where this launch's slice starts in the first block of the input, and of the output.
    uint64_t blockBytes;  // From one block to the next.
    uint64_t sliceBytes;  // Of each block, in all lanes.
    uint64_t grain;
    uint64_t laneScratch; // The bytes from one lane's scratch to the next one's,
    uint64_t laneFlags;   // and the same for their flags.
    uint32_t lanes;
    uint32_t blocks; // Of one lane.
    uint32_t dataType;
    uint32_t reduction;
{% if accumulates %}
    uint32_t isWide; // Whether scratch holds fp16 and bf16 as fp32.
{% endif %}
    uint32_t firstSteps[BLOCKS + 1];
{% if varied %}
    // A V variant has `ranks` above 0. Its sizes are where the slice starts in each block of the input, the same for
    // the output, and then the bytes of the slice for each length.
    uint32_t ranks;
    uint64_t sizes[{{ sizes }}];
    // The two blocks of a pair in an AlltoAllV have their own number of lanes, and take the slice in turns.
    uint64_t turnBytes; // The most of one lane.
    uint32_t pairLanes[BLOCKS];
    uint32_t pairTurns[BLOCKS];
{% endif %}
};
} // namespace ops_aiv
