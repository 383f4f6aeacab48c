#include "rules.h"

namespace {

enum Notify : uint32_t { READY, DATA, ANSWER };

// More tasks than a thread holds.
constexpr uint32_t MANY = 2100;

class Kernel : Param, Resources {
public:
    explicit Kernel(const Param &param) : Param(param), Resources(param.resources), main(threads[rank]) {}

    int Run()
    {
        TRY(HcommAcquireComm(name)); // line: KeepsLock
        TRY(HcommBatchModeStart(name));
        TRY(HcommThreadNotifyWaitOnThread(main, rank, timeout));
        TRY(Is(Variant::LateRecord) ? Idle(main) : 0);
        TRY(HcommLocalCopyOnThread(main, Slot(rank, rank), input, 4 * count));
        TRY(ForEachPeer(&Kernel::Fork));
        TRY(ForEachPeer(&Kernel::Exchange));
        if (Is(Variant::CopiesOntoItself)) {
            TRY(HcommLocalCopyOnThread(main, Slot(rank, rank), Slot(rank, rank), 4 * count));
        }
        TRY(ForEachPeer(&Kernel::Join));
        TRY(HcommLocalCopyOnThread(main, output, Slot(rank, 0), 4 * count));
        for (uint32_t sender = 1; sender < ranks; sender++) {
            TRY(HcommLocalReduceOnThread(main, output, Slot(rank, sender), count, HCOMM_DATA_TYPE_FP32, HCOMM_REDUCE_SUM));
        }
        TRY(Is(Variant::DrainsLate) ? ForEachPeer(&Kernel::DrainOnMain) : 0);
        TRY(HcommThreadNotifyRecordOnThread(main, stream, 0));
        TRY(HcommBatchModeEnd(name));
        return Is(Variant::KeepsLock) ? 0 : HcommReleaseComm(name);
    }

private:
    bool Is(Variant wanted) const
    {
        return variant == wanted;
    }

    // Where a rank keeps a sender's input.
    char *Slot(uint32_t owner, uint32_t sender) const
    {
        return scratch[owner] + 4 * count * sender;
    }

    int ForEachPeer(int (Kernel::*step)(uint32_t))
    {
        for (uint32_t peer = 0; peer < ranks; peer++) {
            TRY(peer == rank ? 0 : (this->*step)(peer));
        }
        return 0;
    }

    int Idle(ThreadHandle thread)
    {
        for (uint32_t task = 0; task < MANY; task++) {
            TRY(HcommLocalCopyOnThread(thread, Slot(rank, ranks), input, 4)); // line: Overfull LateRecord
        }
        return 0;
    }

    int Fork(uint32_t peer)
    {
        const bool is_first = peer == (rank == 0);
        TRY(HcommThreadNotifyWaitOnThread(threads[peer], 0, Is(Variant::FixedTimeout) ? 1836 : timeout)); // line: FixedTimeout
        TRY(Is(Variant::Overfull) && is_first ? Idle(threads[peer]) : 0);
        TRY(HcommThreadNotifyRecordOnThread(main, threads[peer], 0));
        return Is(Variant::LongThread) && is_first ? Idle(threads[peer]) : 0;
    }

    int Move(uint32_t peer)
    {
        const ThreadHandle thread = threads[peer];
        const ChannelHandle channel = channels[peer];
        if (Is(Variant::ReadsAndReduces)) {
            TRY(HcommLocalCopyOnThread(thread, Slot(rank, ranks + peer), input, 4));
            TRY(HcommReadReduceOnThread(thread, channel, Slot(rank, ranks + peer), Slot(peer, peer), 1, HCOMM_DATA_TYPE_FP32, HCOMM_REDUCE_SUM)); // line: ReadsAndReduces
        }
        if (Is(Variant::Reads) || Is(Variant::Drains) || Is(Variant::DrainsLate)) {
            TRY(HcommReadOnThread(thread, channel, Slot(rank, peer), Slot(peer, peer), 4 * count)); // line: Reads DrainsLate
            return Is(Variant::Drains) ? HcommChannelDrainOnThread(thread, channel) : 0; // line: Drains
        }
        const char *source = Is(Variant::UserSource) ? input : Slot(rank, rank);
        return HcommWriteOnThread(thread, channel, Slot(peer, rank), source, 4 * count); // line: UserSource Unanswered Dropped
    }

    int Meet(uint32_t peer, uint32_t notify)
    {
        TRY(HcommChannelNotifyRecordOnThread(threads[peer], channels[peer], notify)); // line: FourNotifies
        return HcommChannelNotifyWaitOnThread(threads[peer], channels[peer], notify, timeout);
    }

    int Exchange(uint32_t peer)
    {
        const bool is_split = Is(Variant::TwoPosters);
        TRY(is_split ? HcommChannelNotifyWaitOnThread(threads[peer], channels[peer], READY, timeout) : Meet(peer, READY));
        TRY(Move(peer));
        TRY(Meet(peer, DATA));
        TRY(Is(Variant::Unanswered) ? 0 : Meet(peer, Is(Variant::FourNotifies) ? 3 : uint32_t(ANSWER)));
        return is_split ? HcommChannelNotifyRecordOnThread(main, channels[peer], READY) : 0; // line: TwoPosters
    }

    int Join(uint32_t peer)
    {
        TRY(HcommThreadNotifyRecordOnThread(threads[peer], main, peer));
        return HcommThreadNotifyWaitOnThread(main, peer, timeout);
    }

    int DrainOnMain(uint32_t peer)
    {
        return HcommChannelDrainOnThread(main, channels[peer]);
    }

    const ThreadHandle main;
};

} // namespace

extern "C" unsigned RulesKernel(Param *param)
{
    return Kernel(*param).Run();
}
