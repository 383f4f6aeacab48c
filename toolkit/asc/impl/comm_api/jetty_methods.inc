// The methods of asc::asccomm_jetty. Cycles are not emulated, so no call times out.

template <int64_t timeoutCycles, bool commits = true>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_nbi, Write)(const asccomm_peer &peer, GM_ADDR dst, GM_ADDR src,
    uint64_t bytes)
{
    return Send<commits>(__func__, peer, impl::Write(dst, src, bytes));
}

template <int64_t timeoutCycles, typename T, bool commits = true>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_value_nbi, WriteValue)(const asccomm_peer &peer, GM_ADDR dst, T value)
{
    return Send<commits>(__func__, peer, impl::Value(dst, value));
}

template <int64_t timeoutCycles>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_with_notify_nbi, WriteWithNotify)(const asccomm_peer &peer, GM_ADDR dst,
    GM_ADDR src, uint64_t bytes, GM_ADDR notify, uint64_t value)
{
    return Send<true>(__func__, peer, impl::Notifying(impl::Write(dst, src, bytes), notify, value));
}

template <int64_t timeoutCycles>
HCCLANG_INLINE int32_t HCCLANG_NAME(drain, Drain)()
{
    return impl::Drain(channel_);
}

HCCLANG_INLINE void HCCLANG_NAME(ring_doorbell, RingDoorbell)()
{
    impl::Commit(channel_);
}

template <typename Count>
void HCCLANG_NAME(advance_sq, AdvanceSq)(Count)
{
    static_assert(impl::IS_EMULATED<Count>, "advance_sq is not emulated, since a send queue here has no raw entries");
}
