// The methods of asc::ain, named as in spellings.inc.
#define HCCLANG_POST typename Ubuf = ain_descriptor_ubuf, ain_commit_flags flags = AIN_COMMIT_IMMED, const auto &config

template <typename Action = ain_remote_none, HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE void HCCLANG_NAME(put, Put)(HcommTeamHandle team, uint32_t peer, HcclCommSymWindow dst,
    uint64_t dstOffset, HcclCommSymWindow src, uint64_t srcOffset, uint64_t bytes, Action action = {},
    const Ubuf &ubuf = {})
{
    impl::Post post = impl::Write(At(team, peer, dst, dstOffset, bytes), Own(team, src, srcOffset, bytes), bytes);
    Send<flags, config>(__func__, team, peer, With(post, team, peer, action), ubuf);
}

template <typename T, typename Action = ain_remote_none, HCCLANG_POST = ASCCOMM_INLINE_CFG>
HCCLANG_INLINE void HCCLANG_NAME(put_value, PutValue)(HcommTeamHandle team, uint32_t peer, HcclCommSymWindow dst,
    uint64_t dstOffset, T value, Action action = {}, const Ubuf &ubuf = {})
{
    impl::Post post = impl::Value(At(team, peer, dst, dstOffset, sizeof(T)), value);
    Send<flags, config>(__func__, team, peer, With(post, team, peer, action), ubuf);
}

template <HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE void HCCLANG_NAME(get, Get)(HcommTeamHandle team, uint32_t peer, HcclCommSymWindow dst,
    uint64_t dstOffset, HcclCommSymWindow src, uint64_t srcOffset, uint64_t bytes, const Ubuf &ubuf = {})
{
    impl::Post post = impl::Read(Own(team, dst, dstOffset, bytes), At(team, peer, src, srcOffset, bytes), bytes);
    Send<flags, config>(__func__, team, peer, post, ubuf);
}

template <typename Action, HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE void HCCLANG_NAME(signal, Signal)(HcommTeamHandle team, uint32_t peer, Action action,
    const Ubuf &ubuf = {})
{
    static_assert(!std::is_same_v<Action, ain_remote_none>, "signal takes ain_signal_inc or ain_signal_add");
    Send<flags, config>(__func__, team, peer, With(impl::Post{}, team, peer, action), ubuf);
}

HCCLANG_INLINE void HCCLANG_NAME(flush, Flush)(HcommTeamHandle team)
{
    for (uint32_t peer = 0; peer < HcclangTeamSize(HcclangAivHere(), team); peer++) {
        if (peer != HcclangTeamMember(HcclangAivHere(), team)) {
            impl::Drain(Channel(team, peer));
        }
    }
}

HCCLANG_INLINE void HCCLANG_NAME(flush_async, FlushAsync)(HcommTeamHandle team, uint32_t peer, ChannelHandle *channel)
{
    *channel = Channel(team, peer);
}

HCCLANG_INLINE void HCCLANG_NAME(wait, Wait)(ChannelHandle &channel)
{
    impl::Drain(channel);
}

HCCLANG_INLINE uint64_t HCCLANG_NAME(read_signal, ReadSignal)(HcommTeamHandle team, HcclCommSymWindow window,
    size_t offset, uint32_t bits = 64, ain_memory_order = AIN_MEMORY_ORDER_RELAX) const
{
    uint64_t value = *static_cast<volatile uint64_t *>(Own(team, window, offset, sizeof value));
    return bits >= 64 ? value : value & ((uint64_t{1} << bits) - 1);
}

HCCLANG_INLINE void HCCLANG_NAME(wait_signal, WaitSignal)(HcommTeamHandle team, HcclCommSymWindow window, size_t offset,
    uint64_t least, uint32_t bits = 64, ain_memory_order = AIN_MEMORY_ORDER_RELAX) const
{
    HcclangCommWaitSignal(HcclangAivHere(), Own(team, window, offset, sizeof least), least, bits);
}

#undef HCCLANG_POST
