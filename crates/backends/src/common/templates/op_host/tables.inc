// A plan has three tables: its steps, the cells of its scratch, and its channels. A rank reads them from the top.
//   {ROOTS, first, count, stride}   The rows below are for these roots. ROOT stands for root / stride.
//   {RANKS, first, count, stride}   The rows below are for these ranks. RANK stands for rank / stride.
//   {AT, position, rows, turns}     The next rows repeat, with TURN = 0, 1, ..., from this position of the rank's list.
//   {a notify's Op, thread, the peer or the other thread, notify}
//   {a transfer's Op, thread, peer, first unit, units, src, block, dst, block, src offset, dst offset, {% block last_column required %}{% endblock +%}
//    {% block last_column_end required %}{% endblock %}                Zeros at the end are left out. Peers, units and user blocks wrap around.
{% block more_rows %}{% endblock %}
//   {CELLS, units in each, how many}
//   {LINK, its number among the channels to the peer, peer, whether it carries data}
{% if symmetric %}
// A table that starts with axes lists only the ranks whose digits on all axes are 0. Any other rank takes the list of
// such a rank, and rotates the digits of its peers and blocks by its own digits. Slices rotate along with them.
//   {AXIS, stride, length, ranks}                   The digit rank / stride % length.
//   {STRIPE, first unit, end, axis, step, reversed} That axis rotates the digit (unit - first unit) / step % length.
//   {CELLS, units, how many, tenant, axes}          Slices rotate within a tenant of so many units, and cells along these axes.
{% endif %}
// An entry is a sum of multiples of 1, TURN, RANK and ROOT, which are the four digits of one wide number.
using Term = __int128;
using Row = Term[13];
constexpr int BASE_BITS = 50;
constexpr int DIGIT_BITS = 26;
constexpr Term TURN = Term(1) << BASE_BITS;
constexpr Term RANK = TURN << DIGIT_BITS;
constexpr Term ROOT = RANK << DIGIT_BITS;
enum Heading { END = STAGE + 1, ROOTS, RANKS, AT, CELLS, LINK{{ ", AXIS, STRIPE" if symmetric }} };
constexpr int LAYER = 256; // Op + LAYER * (n + 1) crosses layer n. Any other takes the lowest layer that {% block default_layer required %}{% endblock +%}

enum class Reduces { NOWHERE, REMOTELY, LOCALLY, ON_CHIP };

struct Plan {
    HcclCMDType collective;
    uint32_t ranks;
    const char *cluster; // The shape that a cluster must have, unless empty.
    uint32_t firstRoot;
    uint32_t lastRoot;
    uint64_t leastBytes; // It serves calls whose larger buffer has from leastBytes to mostBytes.
    uint64_t mostBytes;
    uint64_t blocks;     // The most blocks in a buffer.
    uint64_t grain;      // The units in a block.
    uint64_t widest;     // The units of the widest piece,
    uint64_t pieceBytes; // and the most bytes that it may have.
    Reduces reduces;
    bool inPlace;        // Whether it serves calls in place too.
    bool rankOrder;      // Whether it reduces in the order of the ranks.
    bool oneTree;        // Whether it and the plans for all other sizes reduce every element in the same order.
    uint64_t layers;     // A bit for each layer that it names,
    uint64_t roceLayers; // and for each of those on which it keeps the rules of RoCE.
    const Row *cells;
    const Row *links;
    const Row *steps;
{% block plan_fields %}{% endblock %}
};

// clang-format off
{% for plan in plans %}
// {{ plan.title }}
constexpr Row CELLS_{{ loop.index0 }}[] = {
{{ plan.cells }}};
constexpr Row LINKS_{{ loop.index0 }}[] = {
{{ plan.links }}};
constexpr Row STEPS_{{ loop.index0 }}[] = {
{{ plan.steps }}};

{% endfor %}
// A call runs the first plan that serves it.
constexpr Plan PLANS[] = {
{% for plan in plans %}
    {{ "{" }}{{ plan.command }}, {{ plan.ranks }}, "{{ plan.cluster }}", {{ plan.first_root }}, {{ plan.last_root }}, {{ plan.least_bytes }}, {{ plan.most_bytes }}, {{ plan.blocks }}, {{ plan.grain }}, {{ plan.widest }}, {{ plan.piece_bytes }}, Reduces::{{ plan.reduces }}, {{ "true" if plan.in_place else "false" }}, {{ "true" if plan.rank_order else "false" }}, {{ "true" if plan.one_tree else "false" }}, {{ plan.layers }}, {{ plan.roce_layers }}, CELLS_{{ loop.index0 }}, LINKS_{{ loop.index0 }}, STEPS_{{ loop.index0 }}{% block plan_values %}{% endblock %}},
{% endfor %}
};
// clang-format on

using Values = std::array<int64_t, std::extent<Row>::value>;

// Takes the lowest digit off a term. Digits have signs.
int64_t TakeDigit(Term &term, int bits)
{
    const Term half = Term(1) << (bits - 1);
    const Term digit = ((term + half) & (2 * half - 1)) - half;
    term = (term - digit) >> bits;
    return static_cast<int64_t>(digit);
}

Values Evaluate(const Row &row, int64_t turn, int64_t rank, int64_t root)
{
    Values values{};
    for (size_t column = 0; column < values.size(); ++column) {
        Term term = row[column];
        values[column] = TakeDigit(term, BASE_BITS);
        for (const int64_t factor : {turn, rank, root}) {
            values[column] += factor * TakeDigit(term, DIGIT_BITS);
        }
    }
    return values;
}

{% if symmetric %}
{% include "op_host/symmetry.inc" %}

{% endif %}
// One rank's list, from a table.
std::vector<Values> Expand(const Row *row, int64_t root, int64_t rank)
{
{% if symmetric %}
    const Shift shift(row, rank);
    rank = shift.representative;
{% endif %}
    struct Scope {
        bool open;
        int64_t index;
    };
    const auto enter = [](const Values &set, int64_t member) {
        const int64_t distance = member - set[1];
        return Scope{distance >= 0 && distance % set[3] == 0 && distance / set[3] < set[2], member / set[3]};
    };
    Scope roots{true, root};
    Scope ranks{true, rank};
    std::vector<Values> list;
    for (; (*row)[0] != END; ++row) {
        if ((*row)[0] == ROOTS) {
            roots = enter(Evaluate(*row, 0, 0, 0), root);
        } else if ((*row)[0] == RANKS && roots.open) {
            ranks = enter(Evaluate(*row, 0, 0, roots.index), rank);
        } else if ((*row)[0] == AT && roots.open && ranks.open) {
            const Values at = Evaluate(*row, 0, ranks.index, roots.index);
            list.resize(std::max<size_t>(list.size(), at[1] + at[2] * at[3]));
            for (int64_t nth = 0; nth < at[2] * at[3]; ++nth) {
                list[at[1] + nth] = Evaluate(row[1 + nth % at[2]], nth / at[2], ranks.index, roots.index);
            }
        }
    }
{% if symmetric %}
    for (Values &entry : list) {
        shift.MovePeer(entry);
    }
{% endif %}
    return list;
}

// Below 0 if the row names none.
int64_t NamedLayer(const Values &row)
{
    return row[0] / LAYER - 1;
}

uint64_t Wrap(int64_t value, int64_t modulus)
{
    return (value % modulus + modulus) % modulus;
}
