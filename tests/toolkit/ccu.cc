// Scenarios of registering CCU kernels. A comment with `says:` marks the line that the toolkit must blame,
// and one with `host:` a refusal without a line. Each scenario must print just those, in their order.
#include <pthread.h>
#include <string.h>

#include "ccu.h"

constexpr auto FP32 = HCCL_DATA_TYPE_FP32, INT8 = HCCL_DATA_TYPE_INT8;
constexpr auto SUM = HCCL_REDUCE_SUM;
#define KERNEL [&]() -> void
#define FAILS(result, ...) EXPECT(result, Register(KERNEL { __VA_ARGS__; }))
#define WITH_A_B(...) FAILS(CCU_E_INTERNAL, Variable a, b; __VA_ARGS__)
#define WITH_DATA(result, ...) \
    FAILS(result, LocalAddr at; RemoteAddr far; Variable n; Event e; Array<CcuBuffer> on(9); __VA_ARGS__)
#define IN_A_LOOP(...) WITH_A_B(Event e; Loop loop(a, Func([&] { __VA_ARGS__; })))

Func twice([](Variable x) { x += x; Store(results, x); });
Func nested([] { CallFunc<twice>(Variable()); });
Func looping([] { Loop loop(LoopConfig{0, 1}, Func([] {})); });
Func branching([](Variable x) { CCU_IF(x == 0) {} });

static void Refusals()
{
    WITH_A_B(a = a - b); // says: CcuVariableSubVarToVar: the 950 cannot subtract
    WITH_A_B(a -= 1); // says: cannot subtract
    WITH_A_B(a *= b); // says: cannot multiply
    WITH_A_B(a = b * 2); // says: cannot multiply
    WITH_A_B(a += 1); // says: CcuVariableAddImmToVar: the 950 adds only registers
    WITH_A_B(Address c; c = c + 8); // says: CcuAddressAddImmToAddr: the 950 adds only registers
    WITH_A_B(a &= b); // says: no bitwise
    WITH_A_B(a |= b); // says: no bitwise
    WITH_A_B(a ^= b); // says: no bitwise
    WITH_A_B(a = ~b); // says: no bitwise
    WITH_A_B(a <<= b); // says: cannot shift
    WITH_A_B(try { a = a >> b; } catch (...) {}); // says: cannot shift
    WITH_A_B(CCU_IF(a < 3) {} CCU_ELSE {}); // says: only by == and !=
    WITH_A_B(CCU_DO {} CCU_WHILE(a >= 3);); // says: only by == and !=
    WITH_A_B(CCU_IF(a == b) {}); // says: only with a constant
    WITH_A_B(CCU_WHILE(a != b) {}); // says: only with a constant
    WITH_A_B(CCU_DO {} CCU_WHILE(a != b);); // says: only with a constant
    WITH_A_B(LoopGroup(a, b, a, 1, {})); // says: a group's in two
    WITH_A_B(LoopGroup(a, b, 1, {Loop(a, b, Func([] {}))})); // says: a loop's settings in one word

    WITH_DATA(4, LocalReduce(at, at, n, FP32, HCCL_REDUCE_PROD, e)); // says: cannot multiply
    WITH_DATA(4, ReadReduce(mesh, at, far, n, HCCL_DATA_TYPE_INT64, SUM, e)); // says: reduce int64 in memory
    WITH_DATA(4, WriteReduce(mesh, far, at, n, HCCL_DATA_TYPE_FP64, SUM, e)); // says: reduce fp64 in memory
    WITH_DATA(0, LocalReduce(at, at, n, HCCL_DATA_TYPE_UINT32, HCCL_REDUCE_MIN, e));
    const auto U16 = HCCL_DATA_TYPE_UINT16, FP8 = HCCL_DATA_TYPE_FP8E4M3;
    WITH_DATA(4, LocalReduce(on.data(), 2, U16, U16, SUM, n, e)); // says: reduce uint16 in buffers
    WITH_DATA(4, LocalReduce(on.data(), 2, FP8, FP32, SUM, n, e)); // says: not emulated
    WITH_DATA(4, LocalReduce(on.data(), 1, FP32, FP32, SUM, n, e)); // says: from 2 to 8 buffers at a time
    WITH_DATA(4, LocalReduce(on.data(), 9, FP32, FP32, SUM, n, e)); // says: not 9
    WITH_DATA(0, EXPECT(5, LocalReduce(on.data(), 2, INT8, INT8, SUM, n, e))); // says: must give fp16
    WITH_DATA(0, EXPECT(5, LocalReduce(on.data(), 2, FP32, INT8, SUM, n, e))); // says: must be dataType
    WITH_DATA(0, MUST(LocalReduce(on.data(), 8, INT8, FP32, SUM, n, e)));
    WITH_DATA(0, MUST(LocalReduce(on.data(), 2, INT8, INT8, HCCL_REDUCE_MAX, n, e)));

    WITH_A_B(NotifyRecord(mesh, 4)); // says: notify 4 is past a channel's 4
    WITH_A_B(NotifyWait(mesh, 7)); // says: notify 7 is past
    WITH_A_B(WriteVariableWithNotify(mesh, a, 4, 3)); // says: slot 4 is past a channel's 4
    WITH_A_B(GetResByChannel<Variable>(mesh, 4)); // says: slot 4 is past
    FAILS(CCU_E_PTR, NotifyWait(foreign, 0)); // says: was not acquired for COMM_ENGINE_CCU
    FAILS(CCU_E_PARA, NotifyWait(12345, 0)); // says: 0x3039 is not the handle of a channel
    const Body twoDies = KERNEL {
        GetResByChannel<Variable>(mesh, 3);
        NotifyRecord(clos, 3); // says: rank 2 is on die 0, and kernel K has used the one with rank 1 on die 1
    };
    EXPECT(CCU_E_PARA, Register(twoDies));

    IN_A_LOOP(Store(a, b)); // says: a Store in a Loop is not emulated
    IN_A_LOOP(LoadArg(a, 0)); // says: in a Loop is not emulated
    IN_A_LOOP(EventRecord(e)); // says: a record cannot stand in a Loop
    IN_A_LOOP(NotifyRecord(mesh, 0)); // says: a record cannot
    IN_A_LOOP(CCU_IF(a == 0) {}); // says: CCU_IF cannot
    IN_A_LOOP(CCU_WHILE(a == 0) {}); // says: CCU_WHILE cannot
    IN_A_LOOP(CCU_DO {}); // says: CCU_DO cannot
    IN_A_LOOP(CallFunc<twice>(a)); // says: CallFunc cannot stand in a Loop
    IN_A_LOOP(Loop(a, Func([] {}))); // says: a Loop cannot stand in a Loop
    WITH_A_B(LoopGroup(a, b, 0, {})); // says: maxLoopNum is 0
    WITH_A_B(Loop one(a, Func([] {})); LoopGroup(a, b, 1, {one, one})); // says: more loops than maxLoopNum
    WITH_A_B(Loop(a, twice)); // host: kernel K threw: a Loop's body cannot have parameters
    WITH_A_B(CallFunc<nested>()); // host: CallFunc cannot stand in a Func
    WITH_A_B(CallFunc<looping>()); // host: a Loop cannot stand in a Func
    WITH_A_B(CallFunc<branching>(a)); // says: the Func ends with a CCU_IF
    FAILS(0, EXPECT(CCU_E_PARA, CallFunc<twice>()));
    WITH_A_B(CCU_IF(a == 0) { return; }); // says: CCU_IF: its body is left by break, return or goto
    WITH_A_B(CCU_WHILE(a == 0) { break; }); // says: CCU_WHILE: its body is left by

    FAILS(0, Array<Variable> two(2); EXPECT(CCU_E_PARA, Load(results, two, 3))); // says: only 2 of the 3
    FAILS(0, EXPECT(CCU_E_NOT_FOUND, CcuEventWait(0, 1))); // says: 0x0 is not an Event of this kernel
    FAILS(CCU_E_NOT_FOUND, EventRecord("lone")); // says: no kernel of this registration waits for the tag
    MUST(HcommCcuKernelRegisterStart(instance));
    MUST(Add(KERNEL { EventWait("one"); }));
    MUST(Add(KERNEL { EventWait("one"); })); // says: another kernel waits for the tag "one" too
    EXPECT(CCU_E_PARA, HcommCcuKernelRegisterEnd(instance));
    EXPECT(4, HcommCcuKernelLaunch(thread, kernel, nullptr, 0)); // host: has not been through

    FAILS(CCU_E_INTERNAL, Numbers().at(0)); // host: kernel K threw: vector
    FAILS(CCU_E_INTERNAL, throw 1); // host: threw: something that is no std::exception
    const Body inner = KERNEL { Add([] {}); }; // host: a kernel cannot register another
    EXPECT(CCU_E_INTERNAL, Register(inner)); // host: a kernel has failed to register
    CcuVariableHandle outside;
    EXPECT(CCU_E_PTR, CcuVariableAlloc(&outside)); // host: this thread is registering no kernel
    MUST(Register(KERNEL { LoadArg(Variable(), 0), LoadArg(Variable(), 2); }));
    uint32_t count;
    MUST(HcommCcuGetTaskArgsNum(kernel, &count));
    EXPECT(3, count);
    const uint64_t three[3] = {};
    EXPECT(4, HcommCcuKernelLaunch(thread, kernel, three, 3)); // host: argNum is 3, and kernel K loads 2
    EXPECT(4, HcommCcuKernelLaunch(thread, kernel, three, 2)); // host: has no LoadArg of argument 1
    EXPECT(1, HcommChannelNotifyRecordOnThread(thread, mesh, 0)); // host: the channel is the CCU's
}

static void Limits()
{
    MUST(Register(KERNEL { Array<Variable>(400), Array<Event>(48), Array<CcuBuffer>(128); }));
    const Body variables = KERNEL {
        Array<Variable> most(399);
        LocalAddr last;
        Variable extra; // says: needs 402 variables on die 0, where the CCU_SCHED quota has 400 and 400 are left
        Variable another;
    };
    EXPECT(CCU_E_UNAVAIL, Register(variables));
    FAILS(7, Array<Variable> all(400); CCU_IF(all[0] == 0) {}); // says: CcuIfBegin: kernel K needs 401
    FAILS(7, std::vector<Address> all(400); RemoteAddr more); // says: needs 401 addresses
    FAILS(7, Array<Event> all(48); EventWait("more")); // says: needs 49 events
    FAILS(7, Array<CcuBuffer>(129)); // says: needs 129 buffers
    FAILS(7, LoopGroup(LoopGroupConfig{}, 17, {})); // says: needs 17 loop engines
    FAILS(7, Array<Variable>(3073)); // says: more than the 3072 variables that a die has

    // A round's kernels share the quota of their die, and a failure discards them.
    const Body onMesh = KERNEL { Array<Event>(30), NotifyWait(mesh, 0); }, empty = [] {};
    MUST(HcommCcuKernelRegisterStart(instance));
    MUST(Add(KERNEL { Array<Event>(30), NotifyWait(clos, 0); }, 1));
    MUST(Add(onMesh, 0));
    EXPECT(7, Add(KERNEL { Array<Event>(19); })); // says: has 48 and 18 are left
    EXPECT(4, Add(empty)); // host: a kernel has failed to register
    MUST(HcommCcuKernelRegisterEnd(instance));
    EXPECT(1, HcommCcuKernelLaunch(thread, kernel, nullptr, 0)); // host: was destroyed
    MUST(HcommCcuKernelRegisterStart(instance));
    EXPECT(4, HcommCcuKernelRegisterStart(instance)); // host: has had no HcommCcuKernelRegisterEnd
    MUST(Add(onMesh) || Add(empty) || Add(empty) || Add(KERNEL { NotifyWait(mesh, 0); }));
    EXPECT(7, Add(empty)); // host: would be number 3 on die 0; each takes a mission, and the CCU_SCHED quota has 2
    MUST(HcommCcuKernelRegisterEnd(instance));
    EXPECT(4, HcommCcuKernelRegisterEnd(instance)); // host: there was no HcommCcuKernelRegisterStart
    EXPECT(4, Add(empty)); // host: call HcommCcuKernelRegisterStart first

    // Instructions stay taken from round to round.
    auto fill = [](int loads) { for (Variable v; loads--;) Load(results, v); }; // says: needs 4764 instructions
    MUST(Register(KERNEL { fill(4000); }));
    EXPECT(32768 - 28004 - 4, Described(0, HcommCcuQueryRemainResDesc)[6]);
    FAILS(7, fill(680));
    MUST(Register(KERNEL { fill(679); }));
    FAILS(7, for (Variable v;;) v = 0); // says: more than the 32768 instructions

    const std::vector<HcclChannelDesc> many(129, Describe(comm, 0, 0, 1));
    ChannelHandle channels[129];
    EXPECT(7, HcclChannelAcquire(comm, COMM_ENGINE_CCU, many.data(), 129, channels)); // host: 129 CCU channels on die 1
}

static void Costs()
{
#define COSTS(variables, instructions, ...) \
    HOLDS(Needs(KERNEL { Variable a; __VA_ARGS__; }) == Numbers({0, 0, 1 + variables, 0, 0, 1, 4 + instructions}))
    COSTS(0, 0, Variable b = a; b = GetResByChannel<Variable>(mesh, 0));
    COSTS(0, 4, LoadArg(a, 0); a = 1; a += a; NotifyWait(mesh, 0));
    COSTS(0, 14, Load(a, a); Store(results, a));
    COSTS(1, 3, CCU_IF(a == 0) {});
    COSTS(1, 3 + 6 + 3, CCU_IF(a == 0) {} CCU_IF(a != 0) {} CCU_ELSE {});
    COSTS(4, 6 + 9, CCU_WHILE(a == 0) {} CCU_WHILE(a != 0) {});
    COSTS(2, 6 + 3, CCU_DO {} CCU_WHILE(a == 0); CCU_DO {} CCU_WHILE(a != 0););
    COSTS(2, (3 + 8) + 2 * 5, CallFunc<twice>(a); CallFunc<twice>(a));
    const Body groups = KERNEL {
        Variable a;
        LocalAddr at;
        Event e;
        CcuBuffer buffer;
        const Func body([&] { LocalCopy(buffer, at, a, e), EventWait(e); });
        Loop byWord(a, body), byConfig(LoopCfg{}, body);
        LoopGroup(a, a, 5, {byWord});
        LoopGroup(LoopGroupCfg{}, 3, {byWord, byConfig});
    };
    HOLDS(Needs(groups) == Numbers({5, 1, 2 + 3, 1, 1, 1, 4 + 2 * 2 + (4 + 3) + (6 + 3 + 2)}));
}

static void Instances()
{
    auto own = [](uint64_t to) { return HcommCcuInsQueryResDesc(instance, to); };
    HOLDS(Described(1, own) == Numbers({16, 128, 400, 400, 48, 2, 0}));
    const Numbers free = Described(0, HcommCcuQueryRemainResDesc);
    HOLDS(free == Numbers({200 - 16, 1536 - 128, 3072 - 400, 3072 - 400, 1024 - 48, 16 - 2, 32768}));
    EXPECT(7, HcommCcuInsCreateDefault(nullptr, 0, &instance)); // host: asks for 200 loop engines of die 0
    HcommCcuResDescHandle both[2];
    EXPECT(1, HcommCcuInsResDescCreate(2, both)); // host: there is no die 2
    MUST(HcommCcuInsResDescCreate(0, both));
    both[1] = both[0];
    EXPECT(1, HcommCcuInsCreate(both, 2, &instance)); // host: both descriptors are for die 0
    EXPECT(1, HcommCcuInsResDescSetNum(both[0], HCOMM_CCU_RES_TYPE_INVALID, 1)); // host: -1 is no
    MUST(HcommCcuInsResDescSetNum(both[0], HCOMM_CCU_RES_TYPE_VARIABLE, 8));
    MUST(HcommCcuInsResDescSetNum(both[0], HCOMM_CCU_RES_TYPE_EVENT, 2));
    MUST(HcommCcuInsResDescSetNum(both[0], HCOMM_CCU_RES_TYPE_CCU_THREAD, 3));
    MUST(HcommCcuInsCreate(both, 1, &instance));
    HOLDS(Described(1, own) == Numbers({0, 0, 0, 0, 0, 3, 0}));
    FAILS(1, NotifyWait(mesh, 0)); // says: is on die 1, and kernel K is registered for die 0
    EXPECT(1, Register([] {}, 2)); // host: there is no die 2

    // Three kernels pass a number through a reservation.
    uint64_t variables, events, address;
    MUST(HcommCcuVariableAlloc(instance, 0, 6, &variables));
    MUST(HcommCcuEventAlloc(instance, 0, 1, &events));
    EXPECT(7, HcommCcuVariableAlloc(instance, 0, 3, &address)); // host: the instance has 2 left
    EXPECT(5, HcommCcuVariableGetAddr(variables, 0, &address)); // host: does not implement
    FAILS(4, Variable(variables, 6)); // says: index 6 is past the reservation's 6 variables
    FAILS(4, Event(variables, 0)); // says: the reservation is of variables
    FAILS(7, Array<Variable>(3)); // says: the instance has 8 and 2 are left
    EXPECT(1, Register(KERNEL { Variable(variables, 0); }, 1)); // says: the reservation is on die 0
    MUST(HcommCcuKernelRegisterStart(instance));
    MUST(Add(KERNEL { Variable(variables, 1) = 21, Variable() = 1, EventRecord(Event(events, 0), 4); }));
    const CcuKernelHandle first = kernel;
    MUST(Add(KERNEL { EventWait(Event(events, 0), 4), Variable(variables, 0) = 20, EventRecord("go", 2); }));
    const CcuKernelHandle second = kernel;
    MUST(Add(KERNEL { Array<Variable> all(variables, 2); EventWait("go", 2), Store(results, all, 2); }));
    MUST(HcommCcuKernelRegisterEnd(instance));
    MUST(HcommCcuKernelLaunch(thread, first, nullptr, 0) || HcommCcuKernelLaunch(thread, second, nullptr, 0));
    HOLDS(Run({}, 2) == Numbers({20, 21}));

    // A kernel's own error is the registration's.
    MUST(HcommCcuKernelRegisterStart(instance));
    CcuResult (*busy)() = [] { return CCU_E_DRV_BUSY; };
    EXPECT(4098, HcommCcuKernelRegister(instance, 0, 0, (void *)busy, 0, 0, &kernel)); // host: returned 4098

    uint32_t count;
    EXPECT(HCCL_E_UNAVAIL, HcclCommQueryAssignedCcuIns(comm, &address, &count));
    MUST(HcclCommAssignCcuIns(comm, instance));
    EXPECT(1, HcclCommAssignCcuIns(comm, instance)); // host: was assigned an instance before
    MUST(HcclCommQueryAssignedCcuIns(comm, &address, &count));
    HOLDS(address == instance && count == 1);
    MUST(HcommCcuInsDestroy(instance));
    HOLDS(Described(0, HcommCcuQueryRemainResDesc) == free);
    EXPECT(1, HcommCcuKernelLaunch(thread, first, nullptr, 0)); // host: was destroyed
}

// What the hardware takes without a word.
static void Mishaps()
{
    const Body lostElse = KERNEL {
        Variable a, b;
        LoadArg(a, 0), b = 0;
        CCU_IF(a == 0) { b = 1; }
        a = 9;
        CCU_ELSE { b = 2; } // says: CCU_ELSE: it does not come straight after the body of a CCU_IF
        Store(results, b);
    };
    MUST(Register(lostElse));
    HOLDS(Run({0}, 1)[0] == 1 && Run({5}, 1)[0] == 0);
    const Body partedDo = KERNEL {
        Variable a, one;
        a = 0, one = 1;
        CCU_DO { a += one; } // says: CCU_DO: no CCU_WHILE comes straight after its body
        Store(results, a);
        CCU_WHILE(a == 0);
    };
    MUST(Register(partedDo));
    EXPECT(1, Run({}, 1)[0]);
    const Body recursive = KERNEL {
        Variable a, one;
        a = 0, one = 1;
        std::function<void(int)> descend = [&](int depth) {
            CCU_IF(one == 1) { // says: this CCU_IF is inside another pass through itself
                a += one;
                if (depth > 0) descend(depth - 1);
            }
        };
        descend(1), Store(results, a);
    };
    MUST(Register(recursive));
    EXPECT(1, Run({}, 1)[0]);
    const Body loadedTwice = KERNEL {
        Array<Variable> all(15);
        LoadArg(all[14], 0);
        for (int id = 0; id < 14; id++) LoadArg(all[id], id); // says: this gets argument 25, not 12
    };
    MUST(Register(loadedTwice));
    FAILS(0, Variable a; CCU_IF(a == 0) {} CallFunc<twice>(a)); // says: first called straight after a CCU_IF
    FAILS(0, LoopGroup(LoopGroupConfig{}, 1, {Loop(LoopConfig{0, 8192}, Func([] {}))})); // says: iterNum is 8192
    FAILS(0, LoopGroup(LoopGroupConfig{128, 0, 0, 0, 0}, 1, {})); // says: cloneNum is 128
}

static void Meanings()
{
    const Body names = KERNEL {
        Array<Variable> v(6);
        for (int at = 0; at < 5; at++) v[at] = at;
        Variable alias = v[0], renamed;
        alias = 10;
        v[1] = v[0];
        renamed = std::move(v[2]);
        renamed = v[3] + v[4];
        CallFunc<twice>(v[3]);
        v[5] += v[4];
        Store(results + 8, v, 6);
        LoadArg(v[5], 0);
    };
    MUST(Register(names));
    HOLDS(Run({100}, 7) == Numbers({6, 10, 10, 7, 3, 4, 104}));

    // Three copies of a loop each move two words, behind a loop that moves one.
    const Body loops = KERNEL {
        Array<Variable> v(7);
        for (int at = 0; at < 7; at++) v[at] = at + 1;
        Store(results + 56, v, 7);
        uint64_t token;
        MUST(HcommCcuGetMemToken(results, 112, &token));
        Array<Event> events(4);
        Array<CcuBuffer> buffers(4);
        LocalAddr to[2], from[2];
        Variable eight, word;
        eight = 8, word = 1;
        to[0].addr = results, to[0].token = token, from[0] = to[0], from[0].addr = results + 56;
        to[1] = to[0], to[1].addr += eight, from[1] = from[0], from[1].addr = eight + from[0].addr;
        auto move = [&](int n) {
            LocalCopy(buffers[n], from[n], eight, events[n]), EventWait(events[n]);
            LocalCopy(to[n], buffers[n], eight, events[n]), EventWait(events[n]);
        };
        const Loop single(word, Func([&] { move(0); })), copied(LoopConfig{24, 2}, Func([&] { move(1); }));
        LoopGroup(LoopGroupConfig{2, 1, 8, 1, 1}, 4, {single, copied});
    };
    MUST(HcommCcuKernelRegisterStart(instance));
    MUST(Add(KERNEL { Array<Event>(3), Array<CcuBuffer>(5), LocalAddr(), LoopGroup(LoopGroupConfig{}, 7, {}); }));
    MUST(Add(loops) || HcommCcuKernelRegisterEnd(instance));
    HOLDS(Run({}, 7) == Numbers({1, 2, 3, 4, 5, 6, 7}));
}

// A random nest of blocks. Its statements fold their numbers into a sum, which thus tells the path taken.
struct Nest {
    enum { PLAIN, IF, IF_ELSE, WHILE, DO } shape;
    uint64_t number;
    std::vector<Nest> body, otherwise;

    static std::vector<Nest> Random(int depth)
    {
        std::vector<Nest> all(rand() % 4);
        for (Nest &one : all) {
            one = {decltype(shape)(depth < 3 ? rand() % 5 : 0), uint64_t(rand()), {}, {}};
            if (one.shape != PLAIN) one.body = Random(depth + 1), one.otherwise = Random(depth + 1);
        }
        return all;
    }
};

static void Evaluate(const std::vector<Nest> &all, uint64_t argument, uint64_t &sum)
{
    for (const Nest &one : all) {
        const bool holds = (argument == one.number % 2) == bool(one.number & 2);
        if (one.shape == Nest::PLAIN) sum = 2 * sum + one.number;
        if (one.shape == Nest::IF && holds) Evaluate(one.body, argument, sum);
        if (one.shape == Nest::IF_ELSE) Evaluate(holds ? one.body : one.otherwise, argument, sum);
        const uint64_t passes = one.shape < Nest::WHILE ? 0 : one.number % 3 + (one.shape == Nest::DO);
        for (uint64_t pass = 0; pass < passes; pass++) Evaluate(one.body, argument, sum);
    }
}

// A macro cannot be inside itself, so each depth has its own. `v` is the sum, the argument, 1 and a spare.
#define DEPTH(name, Inner)                                                                   \
    static void name(const std::vector<Nest> &all, Array<Variable> &v)                       \
    {                                                                                        \
        for (const Nest &one : all) {                                                        \
            const CondExpr test = one.number & 2 ? v[1] == one.number % 2 : v[1] != one.number % 2; \
            Variable pass = one.shape < Nest::WHILE ? v[3] : Variable();                     \
            if (one.shape >= Nest::WHILE) pass = 0;                                          \
            switch (one.shape) {                                                             \
            case Nest::PLAIN: v[0] += v[0], v[3] = one.number, v[0] += v[3]; break;          \
            case Nest::IF: CCU_IF(test) { Inner(one.body, v); } break;                       \
            case Nest::IF_ELSE: CCU_IF(test) { Inner(one.body, v); } CCU_ELSE { Inner(one.otherwise, v); } break; \
            case Nest::WHILE: CCU_WHILE(pass != one.number % 3) { pass += v[2], Inner(one.body, v); } break; \
            case Nest::DO: CCU_DO { pass += v[2], Inner(one.body, v); } CCU_WHILE(pass != one.number % 3 + 1); \
            }                                                                                \
        }                                                                                    \
    }
DEPTH(Innermost, Innermost)
DEPTH(Inner, Innermost)
DEPTH(Outer, Inner)
DEPTH(Outermost, Outer)

static void Nests()
{
    MUST(HcommCcuInsDestroy(instance));
    for (int seed = 0; seed < 100 * atoi(getenv("HCCLANG_SOAK") ?: "1"); seed++) {
        srand(seed);
        const std::vector<Nest> all = Nest::Random(0);
        MUST(HcommCcuInsCreateDefault(nullptr, 0, &instance));
        const Body traced = KERNEL {
            Array<Variable> v(4);
            v[0] = 0, v[2] = 1, LoadArg(v[1], 0), Outermost(all, v), Store(results, v[0]);
        };
        MUST(Register(traced, seed % 2));
        for (uint64_t argument = 0, sum; argument < 2; argument++) {
            Evaluate(all, argument, sum = 0);
            EXPECT(sum, Run({argument}, 1)[0]);
        }
        MUST(HcommCcuInsDestroy(instance));
    }
}

// Prints the mode, and the engines, buffers and events of the communicator's own instance.
static void Quota()
{
    const Numbers has = Described(0, [](uint64_t to) { return HcommCcuInsQueryResDesc(instance, to); });
    HcclOpExpansionMode mode;
    MUST(HcclConfigGetInfo(comm, HCCL_CONFIG_TYPE_OP_EXPANSION_MODE, sizeof mode, &mode));
    printf("%d: %d %d %d\n", mode, int(has[0]), int(has[1]), int(has[4]));
}

static HcclRootInfo root;

static HcclComm Join(uint32_t rank)
{
    HcclCommConfig config;
    HcclCommConfigInit(&config);
    config.hcclOpExpansionMode = atoi(getenv("MODE") ?: "0");
    HcclComm own;
    MUST(aclrtSetDevice(rank) || HcclCommInitRootInfoConfig(3, &root, rank, &config, &own));
    return own;
}

static void *Peer(void *number)
{
    const uint32_t rank = uintptr_t(number);
    const HcclComm own = Join(rank);
    Connect(own, COMM_ENGINE_CCU, rank, 0);
    if (rank == 1) Connect(own, COMM_ENGINE_AICPU, rank, 0);
    return nullptr;
}

int main(int, char **arguments)
{
    MUST(aclInit(nullptr) || aclrtSetDevice(0) || HcclGetRootInfo(&root));
    pthread_t peers[3];
    for (uintptr_t rank : {1, 2}) MUST(pthread_create(peers + rank, nullptr, Peer, (void *)rank));
    comm = Join(0);
    mesh = Connect(comm, COMM_ENGINE_CCU, 0, 1), clos = Connect(comm, COMM_ENGINE_CCU, 0, 2);
    foreign = Connect(comm, COMM_ENGINE_AICPU, 0, 1);
    for (int rank : {1, 2}) MUST(pthread_join(peers[rank], nullptr));
    uint32_t count;
    ThreadHandle second;
    MUST(HcclCommQueryCcuIns(comm, &instance, &count) || aclrtCreateStream(&stream));
    MUST(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CCU, stream, 1, &thread));
    MUST(HcclThreadAcquire(comm, COMM_ENGINE_CCU, 1, 1, &second));
    MUST(aclrtMalloc((void **)&results, 4096, ACL_MEM_MALLOC_HUGE_FIRST));
#define SCENARIO(name) if (strcmp(arguments[1], #name) == 0) name()
    SCENARIO(Refusals);
    SCENARIO(Limits);
    SCENARIO(Costs);
    SCENARIO(Instances);
    SCENARIO(Mishaps);
    SCENARIO(Meanings);
    SCENARIO(Nests);
    SCENARIO(Quota);

    // The communicator's instances end with it.
    MUST(HcclCommDestroy(comm));
    HOLDS(Described(0, HcommCcuQueryRemainResDesc) == Numbers({200, 1536, 3072, 3072, 1024, 16, 32768}));
}
