// AIN: one-sided requests by team, peer, window and offset.
#ifndef HCCLANG_ASC_AIN_H
#define HCCLANG_ASC_AIN_H

#pragma GCC system_header

#include "../asccomm/asccomm.h"
#include "ain_common.h"

namespace asc {

template <typename Offset>
HcommMemHandle get_peer_pointer(uint32_t, HcclCommSymWindow, Offset)
{
    static_assert(impl::IS_EMULATED<Offset>, "get_peer_pointer is not emulated");
}

template <unsigned mask = AIN_MASK_DEFAULT>
class ain {
public:
    // The context picks one of the team's channels to each peer.
    HCCLANG_INLINE ain(uint32_t context = 0) : context_(context) {}

#define HCCLANG_METHODS "ain_methods.inc"
#include "../../../../impl/comm_api/spellings.inc"

private:
    template <unsigned>
    friend class ain_barrier_session;

    HCCLANG_INLINE ChannelHandle Channel(HcommTeamHandle team, uint32_t peer) const
    {
        return HcclangTeamChannel(HcclangAivHere(), team, peer, context_);
    }

    HCCLANG_INLINE static void *At(HcommTeamHandle team, uint32_t member, void *window, uint64_t offset, uint64_t bytes)
    {
        return HcclangTeamAddress(HcclangAivHere(), team, member, window, offset, bytes);
    }

    HCCLANG_INLINE static void *Own(HcommTeamHandle team, void *window, uint64_t offset, uint64_t bytes)
    {
        return At(team, HcclangTeamMember(HcclangAivHere(), team), window, offset, bytes);
    }

    HCCLANG_INLINE static impl::Post With(const impl::Post &post, HcommTeamHandle, uint32_t, ain_remote_none)
    {
        return post;
    }

    HCCLANG_INLINE static impl::Post With(const impl::Post &post, HcommTeamHandle team, uint32_t peer,
        ain_signal_add add)
    {
        void *word = At(team, peer, add.signal_window, add.signal_offset, sizeof add.value);
        return impl::Signalling(post, HCCLANG_COMM_ADD, word, add.value);
    }

    HCCLANG_INLINE static impl::Post With(const impl::Post &post, HcommTeamHandle team, uint32_t peer,
        ain_signal_inc inc)
    {
        return With(post, team, peer, ain_signal_add{inc.signal_window, inc.signal_offset, 1});
    }

    // The calls of AIN return nothing, so an error stops the kernel.
    template <ain_commit_flags flags, const auto &config>
    HCCLANG_INLINE void Send(const char *call, HcommTeamHandle team, uint32_t peer, const impl::Post &post,
        const ain_descriptor_ubuf &ubuf) const
    {
        if (ubuf.addr == nullptr || ubuf.bytes < impl::WORKSPACE_BYTES) {
            HcclangAivTrap(HcclangAivHere(), "posts a request without a workspace of 512 bytes");
        }
        if (impl::Send<flags == AIN_COMMIT_IMMED, config>(call, Channel(team, peer), post) != HCOMM_SUCCESS) {
            HcclangAivTrap(HcclangAivHere(), "delays more requests than a send queue holds");
        }
    }

    uint32_t context_;
};

// A barrier of a team. It completes no other request.
template <unsigned mask = AIN_MASK_DEFAULT>
class ain_barrier_session {
public:
    HCCLANG_INLINE ain_barrier_session(ain<mask> *calls, HcommTeamHandle team, uint32_t index)
        : calls_(calls), team_(team), index_(index)
    {}

    template <typename Ubuf = ain_descriptor_ubuf, typename = decltype(Ubuf::addr)>
    HCCLANG_INLINE void sync(ain_memory_order, const Ubuf &ubuf = {})
    {
        uint32_t size = HcclangTeamSize(HcclangAivHere(), team_), own = HcclangTeamMember(HcclangAivHere(), team_);
        uint64_t turn = HcclangTeamEnter(HcclangAivHere(), team_, index_);
        for (uint32_t step = 1; step < size; step++) {
            uint32_t peer = (own + step) % size;
            void *counter = HcclangTeamCounter(HcclangAivHere(), team_, index_, peer);
            impl::Post post = impl::Signalling(impl::Post{}, HCCLANG_COMM_ADD, counter, 1);
            post.isInternal = 1;
            calls_->template Send<AIN_COMMIT_IMMED, ASCCOMM_DEFAULT_CFG>("sync", team_, peer, post, ubuf);
        }
        for (uint32_t step = 1; step < size; step++) {
            HcclangTeamAwait(HcclangAivHere(), team_, index_, (own + step) % size, turn);
        }
    }

    // Cycles are not emulated, so it never times out.
    template <typename Ubuf = ain_descriptor_ubuf>
    HCCLANG_INLINE int32_t sync(ain_memory_order order, uint64_t, const Ubuf &ubuf = {})
    {
        sync(order, ubuf);
        return HCOMM_SUCCESS;
    }

    template <typename... Arguments>
    HCCLANG_INLINE auto Sync(const Arguments &...arguments)
    {
        return sync(arguments...);
    }

private:
    ain<mask> *calls_;
    HcommTeamHandle team_;
    uint32_t index_;
};

} // namespace asc

// The earlier names. They are classes, since an alias cannot be used without its template arguments.
namespace AscendC {

template <unsigned mask = AIN_MASK_DEFAULT>
struct Ain : asc::ain<mask> {
    HCCLANG_INLINE Ain(uint32_t context = 0) : asc::ain<mask>(context) {}
};

template <unsigned mask = AIN_MASK_DEFAULT>
struct AinBarrierSession : asc::ain_barrier_session<mask> {
    HCCLANG_INLINE AinBarrierSession(Ain<mask> *calls, HcommTeamHandle team, uint32_t index)
        : asc::ain_barrier_session<mask>(calls, team, index)
    {}
};

} // namespace AscendC

#endif
