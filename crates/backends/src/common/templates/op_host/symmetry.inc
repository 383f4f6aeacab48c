// How one rank's list differs from that of its representative.
class Shift {
public:
    static constexpr uint64_t ALL_AXES = ~uint64_t(0);

    Shift(const Row *row, int64_t rank) : representative(rank)
    {
        for (; (*row)[0] == AXIS; ++row) {
            const Values axis = Evaluate(*row, 0, 0, 0);
            axes.push_back({axis[1], axis[2], rank / axis[1] % axis[2]});
            representative -= axes.back().steps * axis[1];
            ranks = axis[3];
        }
        for (; (*row)[0] == STRIPE; ++row) {
            stripes.push_back(Evaluate(*row, 0, 0, 0));
        }
    }

    // Moves the peer of a row, if it has one.
    void MovePeer(Values &row) const
    {
        const int64_t op = row[0] % LAYER;
        if (ranks > 0 && (op == LINK || op == RECORD || op == WAIT || (op >= WRITE && op <= READ_REDUCE))) {
            row[2] = Rotate((row[2] % ranks + ranks) % ranks, 1, ALL_AXES);
        }
    }

    // Where a run of so many ranks or blocks goes. It lies within one step of each axis, or covers all steps.
    int64_t Rotate(int64_t first, int64_t count, uint64_t axisBits) const
    {
        for (const Axis &axis : axes) {
            if ((axisBits & 1) != 0 && count <= axis.stride) {
                const int64_t digit = first / axis.stride % axis.length;
                first += ((digit + axis.steps) % axis.length - digit) * axis.stride;
            }
            axisBits >>= 1;
        }
        return first;
    }

    // Where so many units of a block go.
    int64_t Slice(int64_t from, int64_t units) const
    {
        int64_t moved = from;
        for (const Values &stripe : stripes) {
            const Axis &axis = axes[stripe[3]];
            const bool reversed = stripe[5] != 0;
            const int64_t step = std::max(stripe[4], units);
            const int64_t length = stripe[4] * axis.length / step;
            if (from >= stripe[1] && from + units <= stripe[2] && length > 1) {
                const auto spell = [&](int64_t digit) { return reversed ? Reverse(digit, length) : digit; };
                const int64_t digit = (from - stripe[1]) / step % length;
                moved += (spell((spell(digit) + axis.steps) % length) - digit) * step;
            }
        }
        return moved;
    }

    int64_t representative;

private:
    struct Axis {
        int64_t stride;
        int64_t length;
        int64_t steps; // This rank's digit.
    };

    // The bits of a number below a power of two, in reverse order.
    static int64_t Reverse(int64_t number, int64_t limit)
    {
        int64_t reversed = 0;
        for (; limit > 1; limit /= 2, number /= 2) {
            reversed = 2 * reversed + number % 2;
        }
        return reversed;
    }

    std::vector<Axis> axes;
    std::vector<Values> stripes;
    int64_t ranks = 0;
};
