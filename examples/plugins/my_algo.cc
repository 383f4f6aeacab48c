// Two AllReduce algorithms as a plugin.
//
//     g++ -shared -fPIC -I$ASCEND_HOME_PATH/include my_algo.cc -o libmy_algo.so
#include <vector>

#include <hcclang/plugin.hpp>

using hcclang::Builder;
using hcclang::Chunk;
using hcclang::Context;

namespace {

// Leaves the sum of equally large chunks in each. Every part goes round twice: to be summed, and to be shared.
void Ring(Builder &builder, const std::vector<Chunk> &members)
{
    const size_t size = members.size();
    for (size_t step = 0; step < 2 * (size - 1); step++) {
        builder.BeginGroup();
        for (size_t from = 0; from < size; from++) {
            const size_t part = (from + 2 * size - step) % size;
            const Chunk src = builder.Part(members[from], part, size);
            const Chunk dst = builder.Part(members[(from + 1) % size], part, size);
            step < size - 1 ? builder.Reduce(src, dst) : builder.Copy(src, dst);
        }
        builder.EndGroup();
    }
}

// Every `stride`-th rank's data, from `first` on.
std::vector<Chunk> Data(Builder &builder, uint32_t first, uint32_t count, uint32_t stride)
{
    std::vector<Chunk> chunks;
    for (uint32_t nth = 0; nth < count; nth++) {
        chunks.push_back(builder.Input(first + nth * stride));
    }
    return chunks;
}

struct MyAllReduceAlgo : hcclang::Algorithm {
    // A ring takes many steps, so small calls are left to others.
    static int Score(const Context &call) { return call.bytes >= 4096 ? 50 : HCCLANG_NOT_APPLICABLE; }

    int Describe(const Context &call, Builder &builder) override
    {
        Ring(builder, Data(builder, 0, call.ranks, 1));
        return HCCLANG_DONE;
    }
};

// For a 2D mesh of four columns: a ring in each row, then one in each column.
struct RowsThenColumns : hcclang::Algorithm {
    static constexpr uint32_t COLUMNS = 4;

    static int Score(const Context &call) { return call.ranks % COLUMNS == 0 ? 90 : HCCLANG_NOT_APPLICABLE; }

    int Describe(const Context &call, Builder &builder) override
    {
        const uint32_t rows = call.ranks / COLUMNS;
        for (uint32_t row = 0; row < rows; row++) {
            Ring(builder, Data(builder, row * COLUMNS, COLUMNS, 1));
        }
        for (uint32_t column = 0; column < COLUMNS; column++) {
            Ring(builder, Data(builder, column, rows, COLUMNS));
        }
        return HCCLANG_DONE;
    }
};

} // namespace

HCCLANG_PLUGIN(registry)
{
    registry.Add<MyAllReduceAlgo>("MyAllReduceAlgo", HCCLANG_ALL_REDUCE, nullptr, HCCLANG_IN_PLACE);
    registry.Add<RowsThenColumns>("RowsThenColumns", HCCLANG_ALL_REDUCE, "MESH_2D", HCCLANG_IN_PLACE);
}
