// Each kernel is right unless its `seed` is one that it tests for. A comment marks the lines that a
// seed's fault must name. Every rank sends to the next on a ring.
#include "ain/ain.h"
#include "asccomm/asccomm_simt.h"
#include "hcomm/hcomm.h"
#include "jetty/asccomm_jetty.h"

#define SEEDS(X)                                                                                                  \
    X(None) X(EarlyValue) \
    X(NoReady) X(NoSent) X(NoDrain) X(EarlyRead) X(EarlyFetch) X(EarlyReuse) X(NoCqe) X(NoPoll) X(Relaxed) \
    X(NoWait) X(LowWait) X(NoFlush) X(NoBarrier) X(NoSignal) X(AnySignal) X(NoCommit) X(NoSyncAll) X(PastTheEnd)  \
    X(NoInit) X(Self) X(StreamBarrier) X(Broadcast) X(WrongNumber) X(NoLock) X(NoEvent) X(NoLast)
#define NAME(name) name,
enum Seed { SEEDS(NAME) };

// The words of each rank's buffer. All start as 0 but `source`, which holds Number(rank, index).
struct Buffer {
    uint64_t source[4], written[4], read[4], counter, fetched, flag, other, errors;
};

struct Arguments {
    Seed seed;
    uint32_t rank, ranks;
    uint64_t channel;
    Buffer *own, *next;
    void *team, *window;
};

constexpr uint64_t Number(uint32_t rank, uint32_t index)
{
    return 100 * (rank + 1) + index;
}

constexpr uint32_t BYTES = sizeof(Buffer::source);
constexpr asc::wqe_entry STRONG{6, 1, 0, 1, 1}, SILENT{5, 1, 0, 0, 0};

#define AT(field) (GM_ADDR)&(field)
#define PREVIOUS ((it.rank + it.ranks - 1) % it.ranks)
#define NEXT ((it.rank + 1) % it.ranks)
#define EXPECT(value, expected) it.own->errors += (value) != (expected)
#define CHANNEL(Type)                 \
    __ubuf__ uint8_t workspace[512];  \
    Type comm;                        \
    if (it.seed != NoInit) comm.init(workspace, sizeof workspace)

__global__ __aicore__ void Channel(Arguments it)
{
    CHANNEL(asc::asccomm<>);
    Buffer &own = *it.own, &next = *it.next;
    uint32_t bytes = it.seed == PastTheEnd ? sizeof(Buffer) : BYTES;
    comm.write_nbi(it.channel, AT(next.written), AT(own.source), bytes); // line: NoReady NoSent NoDrain PastTheEnd NoInit
    comm.asccomm_read_nbi(it.channel, AT(own.read), AT(next.source), BYTES); // line: EarlyRead
    comm.AtomicFAA<uint64_t>(it.channel, AT(next.counter), AT(own.fetched), 3); // line: EarlyFetch
    if (it.seed == EarlyRead) EXPECT(own.read[1], Number(NEXT, 1)); // line: EarlyRead
    if (it.seed == EarlyFetch) own.other = own.fetched; // line: EarlyFetch
    if (it.seed == NoDrain) return;
    comm.drain(it.channel);
    EXPECT(own.read[1], Number(NEXT, 1) + (it.seed == WrongNumber));
    EXPECT(own.fetched, 0);
    comm.atomic_cas_nbi<uint64_t>(it.channel, AT(next.counter), AT(own.fetched), 3, 5);
    comm.drain(it.channel);
    EXPECT(own.fetched, 3);
    comm.write_value_nbi<uint64_t>(it.channel, AT(next.flag), 1);
    comm.drain(it.channel);
    if (it.seed == NoCqe) comm.write_nbi<true, PIPE_S, PIPE_MTE3, SILENT>(it.channel, AT(next.other), AT(own.source), 8); // line: NoCqe
    comm.drain(it.channel);
}

// The seed stores the very number that the source holds, so the data is right.
__global__ __aicore__ void Notify(Arguments it)
{
    CHANNEL(AscendC::Hcomm<>);
    Buffer &own = *it.own, &next = *it.next;
    comm.WriteWithNotifyNbi(it.channel, AT(next.written), AT(own.source), BYTES, AT(next.flag), 7); // line: NoPoll EarlyReuse
    if (it.seed == EarlyReuse) own.source[2] = Number(it.rank, 2); // line: EarlyReuse
    while (it.seed != NoPoll && *(volatile uint64_t *)&own.flag != 7) {} // line: Poll
    own.other = own.written[3]; // line: NoPoll
    comm.Drain(it.channel);
    own.source[2] = 0;
}

__global__ __aicore__ void Flag(Arguments it)
{
    CHANNEL(asc::asccomm<>);
    Buffer &own = *it.own, &next = *it.next;
    if (it.seed == EarlyValue) {
        own.other = own.flag; // line: EarlyValue
        comm.write_value_nbi<uint64_t>(it.channel, AT(next.flag), 1); // line: EarlyValue
        comm.drain(it.channel);
        return;
    }
    comm.write_nbi<false, PIPE_S, PIPE_MTE3, SILENT>(it.channel, AT(next.written), AT(own.source), BYTES); // line: Relaxed
    if (it.seed == Relaxed) comm.write_value_nbi<uint64_t>(it.channel, AT(next.flag), 1);
    else comm.write_value_nbi<uint64_t, true, PIPE_S, PIPE_MTE3, STRONG>(it.channel, AT(next.flag), 1);
    while (*(volatile uint64_t *)&own.flag != 1) {}
    own.other = own.written[3]; // line: Relaxed
    comm.drain(it.channel);
}

// `channel` is a multi-channel, and `index` picks its channel to the next rank.
__global__ __aicore__ void Batch(Arguments it, uint32_t index)
{
    __ubuf__ uint8_t staging[128];
    asc::asccomm<> comm;
    Buffer &own = *it.own, &next = *it.next;
    auto batch = comm.make_batch_handle(it.channel, staging, sizeof staging);
    asc::buf_desc parts[] = {{AT(own.source[0]), 8}, {AT(own.source[1]), 16}};
    EXPECT(comm.write_nbi(comm.get_handle_ref(batch, index), AT(next.written), parts, 2), 0); // line: NoCommit
    EXPECT(comm.write_nbi(batch, AT(next.written[3]), AT(own.source[3]), 8), 0);
    EXPECT(comm.write_nbi(batch, AT(next.other), AT(own.source), 8), -1);
    EXPECT(comm.drain(batch), -1);
    if (it.seed == NoCommit) return;
    EXPECT(comm.batch_commit(batch), 0);
    EXPECT(comm.drain(batch), 0);
}

// Each of four cores adds one word to zeros, and the first drains for all.
__global__ __aicore__ void Cores(Arguments it)
{
    CHANNEL(asc::asccomm<>);
    uint32_t core = AscendC::GetBlockIdx();
    if (it.seed != NoLock) comm.lock(it.channel);
    comm.write_reduce_nbi<int32_t, asc::asccomm_reduce_op::SUM>(it.channel, AT(it.next->written[core]), AT(it.own->source[core]), 2); // line: NoSyncAll NoLock
    if (it.seed != NoLock) comm.unlock(it.channel);
    if (it.seed != NoSyncAll) AscendC::SyncAll();
    if (core != 0) return;
    comm.lock(it.channel);
    comm.drain(it.channel);
    comm.unlock(it.channel);
}

__global__ __aicore__ void Simt(Arguments it)
{
    asc::simt::asccomm<> comm;
    GM_ADDR own = asc::simt::get_local_buffer_addr(it.channel, 1);
    GM_ADDR next = asc::simt::asccomm_remote_buffer_addr(it.channel, 1);
    // Like requests give the same bytes in any order.
    for (int repeat = 0; repeat < 5000; repeat++) {
        comm.write_with_notify_nbi(it.channel, next + BYTES, own, BYTES, next + offsetof(Buffer, flag), 1);
        if (repeat % 100 == 99) comm.drain(it.channel);
    }
}

__global__ __aicore__ void Jetty(Arguments it)
{
    asc::asccomm_jetty_info info;
    asc::asccomm_jetty_peer_info peerInfo;
    it.own->other = it.channel;
    asc::asccomm_jetty jetty(&info, nullptr, AT(it.own->other), 0);
    asc::asccomm_peer peer(&peerInfo, AT(it.own->other), 0);
    jetty.asccomm_jetty_write_nbi<1000, false>(peer, AT(it.next->written), AT(it.own->source), BYTES);
    if (it.seed != NoCommit) jetty.ring_doorbell();
    jetty.drain<1000>(); // line: Uncommitted
}

// Copies through UB, with no request.
__global__ __aicore__ void Copy(GM_ADDR dst, GM_ADDR src)
{
    AscendC::TPipe pipe;
    AscendC::TBuf<> buffer;
    AscendC::GlobalTensor<uint8_t> from, to;
    pipe.InitBuffer(buffer, BYTES);
    from.SetGlobalBuffer(src);
    to.SetGlobalBuffer(dst);
    AscendC::DataCopy(buffer.Get<uint8_t>(), from, BYTES); // line: NoLast
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::DataCopy(to, buffer.Get<uint8_t>(), BYTES); // line: NoEvent
}

// Two rounds of two puts, each with a signal.
__global__ __aicore__ void Ain(Arguments it)
{
    __ubuf__ uint8_t workspace[512];
    asc::ain_descriptor_ubuf ubuf{workspace, sizeof workspace, 0};
    asc::ain ain(0);
    asc::ain_barrier_session barrier(&ain, it.team, 0);
    asc::ain_signal_inc signal{it.window, offsetof(Buffer, flag)};
    uint32_t peer = it.seed == Self ? it.rank : NEXT;
    for (uint64_t round = 1; round <= 2; round++) {
        ain.put(it.team, peer, it.window, BYTES, it.window, 0, 8, signal, ubuf); // line: Self
        if (it.seed == NoSignal) ain.put(it.team, peer, it.window, BYTES + 8, it.window, 8, 24, asc::ain_remote_none{}, ubuf);
        else ain.put(it.team, peer, it.window, BYTES + 8, it.window, 8, 24, signal, ubuf); // line: NoWait LowWait NoBarrier NoFlush
        if (it.seed != NoWait) ain.wait_signal(it.team, it.window, signal.signal_offset, 2 * round - (it.seed == LowWait)); // line: NoSignal
        it.own->other = it.own->written[3]; // line: NoWait LowWait NoBarrier
        if (it.seed != NoBarrier) barrier.sync(asc::AIN_MEMORY_ORDER_RELAX, ubuf);
    }
    if (it.seed == NoFlush) return;
    ain.get(it.team, peer, it.window, offsetof(Buffer, read), it.window, 0, BYTES, ubuf);
    ain.flush(it.team);
    EXPECT(it.own->read[2], Number(NEXT, 2));
    if (it.seed != AnySignal) return;
    signal.signal_offset = offsetof(Buffer, counter);
    if (it.rank != 0) ain.signal(it.team, 0, signal, ubuf);
    else ain.wait_signal(it.team, it.window, signal.signal_offset, 1); // line: AnySignal
    ain.flush(it.team);
}
