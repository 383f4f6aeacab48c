// The communicator's default AllReduce for two ranks and plain buffers, as a plugin.
#include <hcclang/plugin.hpp>

using hcclang::Builder;
using hcclang::Chunk;

struct Twin : hcclang::Algorithm {
    static int Score(const hcclang::Context &call) { return call.ranks == 2 ? 1 : HCCLANG_NOT_APPLICABLE; }

    // Puts a chunk where the peer can read it.
    static Chunk Offer(Builder &builder, uint32_t rank, Chunk chunk)
    {
        const Chunk offer = builder.Scratch(rank, chunk);
        builder.Copy(chunk, offer, HCCLANG_PULL);
        return offer;
    }

    int Describe(const hcclang::Context &call, Builder &builder) override
    {
        const bool inParts = call.bytes > 16384;
        auto part = [&](Chunk whole, uint32_t owner) { return inParts ? builder.Part(whole, owner, 2) : whole; };
        Chunk operands[2][2];
        for (uint32_t owner : {0, 1}) {
            operands[owner][owner] = part(builder.Input(owner), owner);
            operands[owner][!owner] = Offer(builder, !owner, part(builder.Input(!owner), owner));
        }
        for (uint32_t owner : {0, 1}) {
            const Chunk sum = part(builder.Output(owner), owner);
            builder.Copy(operands[owner][0], sum, HCCLANG_PULL);
            builder.Reduce(operands[owner][1], sum, HCCLANG_PULL);
            if (inParts) {
                builder.Copy(Offer(builder, owner, sum), part(builder.Output(!owner), owner), HCCLANG_PULL);
            }
        }
        return HCCLANG_DONE;
    }
};

HCCLANG_PLUGIN(registry) { registry.Add<Twin>("Twin", HCCLANG_ALL_REDUCE); }
