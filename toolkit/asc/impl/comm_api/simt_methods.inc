// The methods of asc::simt::asccomm. See spellings.inc.

// A call in its three forms: on a channel, in a batch, and in the batch of a cooperative group.
#define HCCLANG_POST(name, types, defaults, request, ...)                                                      \
    template <types bool commits = true, const auto &config = defaults>                                        \
    HCCLANG_INLINE int32_t name(ChannelHandle channel, __VA_ARGS__)                                            \
    {                                                                                                          \
        return impl::Send<commits, config>(__func__, channel, request);                                        \
    }                                                                                                          \
    template <types const auto &config = defaults>                                                             \
    HCCLANG_INLINE int32_t name(impl::Batch &batch, __VA_ARGS__)                                               \
    {                                                                                                          \
        return impl::Stage<config>(__func__, batch, request);                                                  \
    }                                                                                                          \
    template <types const auto &config = defaults, typename Group>                                             \
    int32_t name(impl::Batch &, __VA_ARGS__, const Group &)                                                    \
    {                                                                                                          \
        static_assert(impl::IS_EMULATED<Group>, HCCLANG_TEXT(name) " of a cooperative group is not emulated"); \
    }
#define HCCLANG_TEXT(name) #name
#define HCCLANG_TYPED typename T,

HCCLANG_POST(HCCLANG_NAME(write_nbi, WriteNbi), , ASCCOMM_DEFAULT_CFG, impl::Write(dst, src, len), void *dst, void *src,
    uint64_t len)
HCCLANG_POST(HCCLANG_NAME(read_nbi, ReadNbi), , ASCCOMM_DEFAULT_CFG, impl::Read(dst, src, len), void *dst, void *src,
    uint64_t len)
HCCLANG_POST(HCCLANG_NAME(write_value_nbi, WriteValueNbi), HCCLANG_TYPED, ASCCOMM_INLINE_CFG, impl::Value(dst, value),
    void *dst, T value)
HCCLANG_POST(HCCLANG_NAME(write_with_notify_nbi, WriteWithNotifyNbi), , ASCCOMM_DEFAULT_CFG,
    impl::Notifying(impl::Write(dst, src, len), notify, value), void *dst, void *src, uint64_t len, void *notify,
    uint64_t value)
HCCLANG_POST(HCCLANG_NAME(atomic_faa_nbi, AtomicFAA), HCCLANG_TYPED, ASCCOMM_DEFAULT_CFG,
    impl::Atomic(HCCLANG_COMM_ADD, dst, fetch, add), void *dst, void *fetch, T add)
HCCLANG_POST(HCCLANG_NAME(atomic_cas_nbi, AtomicCAS), HCCLANG_TYPED, ASCCOMM_DEFAULT_CFG,
    impl::Atomic(HCCLANG_COMM_COMPARE_SWAP, dst, fetch, swap, compare), void *dst, void *fetch, T compare, T swap)

#undef HCCLANG_TYPED
#undef HCCLANG_TEXT
#undef HCCLANG_POST

// SIMT needs no workspace.
HCCLANG_INLINE int32_t HCCLANG_NAME(init, Init)(uint8_t *, uint32_t)
{
    return HCOMM_SUCCESS;
}

// Requests go straight to the send queue, so only that limits a batch.
HCCLANG_INLINE impl::Batch HCCLANG_NAME(make_batch_handle, MakeBatchHandle)(ChannelHandle channel, uint8_t *buff,
    uint32_t len)
{
    return impl::MakeBatch(channel, buff, len >= 256 ? UINT32_MAX : 0);
}

template <typename Group>
impl::Batch HCCLANG_NAME(make_batch_handle, MakeBatchHandle)(ChannelHandle, uint8_t *, uint32_t, const Group &)
{
    static_assert(impl::IS_EMULATED<Group>, "make_batch_handle of a cooperative group is not emulated");
}

HCCLANG_INLINE int32_t HCCLANG_NAME(batch_commit, BatchCommit)(impl::Batch &batch)
{
    return impl::Commit(batch);
}

template <auto = 0>
HCCLANG_INLINE int32_t HCCLANG_NAME(drain, Drain)(ChannelHandle channel)
{
    return impl::Drain(channel);
}

template <auto = 0>
HCCLANG_INLINE int32_t HCCLANG_NAME(drain, Drain)(impl::Batch &batch)
{
    return impl::Drain(batch);
}
