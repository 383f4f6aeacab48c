// The methods of asc::asccomm. See spellings.inc.
#define HCCLANG_POST bool commits = true, pipe_t = PIPE_S, pipe_t = PIPE_MTE3, const auto &config

HCCLANG_INLINE int32_t HCCLANG_NAME(init, Init)(uint8_t *buff, uint32_t len)
{
    isReady_ = buff != nullptr && len >= impl::WORKSPACE_BYTES;
    return isReady_ ? HCOMM_SUCCESS : HCOMM_FAILED;
}

template <typename T>
HCCLANG_INLINE int32_t HCCLANG_NAME(init, Init)(const AscendC::LocalTensor<T> &buff, uint32_t len)
{
    return init((uint8_t *)buff.GetPhyAddr(), len);
}

template <HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_nbi, WriteNbi)(ChannelHandle channel, GM_ADDR dst, GM_ADDR src, uint64_t len)
{
    return Send<commits, config>(__func__, channel, impl::Write(dst, src, len));
}

template <HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_nbi, WriteNbi)(ChannelHandle channel, GM_ADDR dst, const buf_desc *src,
    uint32_t count)
{
    return Send<commits, config>(__func__, channel, impl::Write(dst, src, count));
}

template <HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(read_nbi, ReadNbi)(ChannelHandle channel, GM_ADDR dst, GM_ADDR src, uint64_t len)
{
    return Send<commits, config>(__func__, channel, impl::Read(dst, src, len));
}

template <HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(read_nbi, ReadNbi)(ChannelHandle channel, const buf_desc *dst, uint32_t count,
    GM_ADDR src)
{
    return Send<commits, config>(__func__, channel, impl::Read(dst, count, src));
}

template <typename T, HCCLANG_POST = ASCCOMM_INLINE_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_value_nbi, WriteValueNbi)(ChannelHandle channel, GM_ADDR dst, T value)
{
    return Send<commits, config>(__func__, channel, impl::Value(dst, value));
}

template <typename T, asccomm_reduce_op op, HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_reduce_nbi, WriteReduceNbi)(ChannelHandle channel, GM_ADDR dst, GM_ADDR src,
    uint64_t count)
{
    return Send<commits, config>(__func__, channel, impl::Reduce<T, op>(dst, src, count));
}

// `src` and `len` are a range, or an array of buf_desc and its length.
template <HCCLANG_POST = ASCCOMM_DEFAULT_CFG, typename Source>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_with_notify_nbi, WriteWithNotifyNbi)(ChannelHandle channel, GM_ADDR dst,
    Source *src, uint64_t len, GM_ADDR notify, uint64_t value)
{
    return Send<commits, config>(__func__, channel, impl::Notifying(impl::Write(dst, Local(src), len), notify, value));
}

template <typename T, HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(atomic_faa_nbi, AtomicFAA)(ChannelHandle channel, GM_ADDR dst, GM_ADDR fetch, T add)
{
    return Send<commits, config>(__func__, channel, impl::Atomic(HCCLANG_COMM_ADD, dst, fetch, add));
}

template <typename T, HCCLANG_POST = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(atomic_cas_nbi, AtomicCAS)(ChannelHandle channel, GM_ADDR dst, GM_ADDR fetch,
    T compare, T swap)
{
    return Send<commits, config>(__func__, channel, impl::Atomic(HCCLANG_COMM_COMPARE_SWAP, dst, fetch, swap, compare));
}

template <pipe_t = PIPE_S>
HCCLANG_INLINE int32_t HCCLANG_NAME(commit, Commit)(ChannelHandle channel)
{
    return impl::Commit(channel);
}

template <pipe_t = PIPE_MTE3>
HCCLANG_INLINE int32_t HCCLANG_NAME(drain, Drain)(ChannelHandle channel)
{
    return impl::Drain(channel);
}

HCCLANG_INLINE int32_t HCCLANG_NAME(lock, Lock)(ChannelHandle channel)
{
    HcclangCommLock(HcclangAivHere(), channel);
    return HCOMM_SUCCESS;
}

HCCLANG_INLINE int32_t HCCLANG_NAME(unlock, Unlock)(ChannelHandle channel)
{
    HcclangCommUnlock(HcclangAivHere(), channel);
    return HCOMM_SUCCESS;
}

// `handle` is a channel or a multi-channel.
HCCLANG_INLINE impl::Batch HCCLANG_NAME(make_batch_handle, MakeBatchHandle)(uint64_t handle, uint8_t *buff,
    uint32_t len, GM_ADDR = nullptr, GM_ADDR = nullptr)
{
    return impl::MakeBatch(handle, buff, len / impl::BLOCK_BYTES);
}

template <typename T>
HCCLANG_INLINE impl::Batch HCCLANG_NAME(make_batch_handle, MakeBatchHandle)(uint64_t handle,
    const AscendC::LocalTensor<T> &buff, uint32_t len, GM_ADDR = nullptr, GM_ADDR = nullptr)
{
    return make_batch_handle(handle, (uint8_t *)buff.GetPhyAddr(), len);
}

HCCLANG_INLINE impl::Batch &HCCLANG_NAME(get_handle_ref, GetHandleRef)(impl::Batch &batch, uint32_t index,
    GM_ADDR = nullptr)
{
    batch.selected = HcclangCommChannelAmong(HcclangAivHere(), batch.queue, index);
    return batch;
}

template <const auto &config = ASCCOMM_DEFAULT_CFG, typename Source>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_nbi, WriteNbi)(impl::Batch &batch, GM_ADDR dst, Source *src, uint32_t len)
{
    return impl::Stage<config>(__func__, batch, impl::Write(dst, Local(src), len));
}

template <const auto &config = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(read_nbi, ReadNbi)(impl::Batch &batch, GM_ADDR dst, GM_ADDR src, uint32_t len)
{
    return impl::Stage<config>(__func__, batch, impl::Read(dst, src, len));
}

template <const auto &config = ASCCOMM_DEFAULT_CFG>
HCCLANG_INLINE int32_t HCCLANG_NAME(read_nbi, ReadNbi)(impl::Batch &batch, const buf_desc *dst, uint32_t count,
    GM_ADDR src)
{
    return impl::Stage<config>(__func__, batch, impl::Read(dst, count, src));
}

template <const auto &config = ASCCOMM_DEFAULT_CFG, typename Source>
HCCLANG_INLINE int32_t HCCLANG_NAME(write_with_notify_nbi, WriteWithNotifyNbi)(impl::Batch &batch, GM_ADDR dst,
    Source *src, uint32_t len, GM_ADDR notify, uint64_t value)
{
    return impl::Stage<config>(__func__, batch, impl::Notifying(impl::Write(dst, Local(src), len), notify, value));
}

HCCLANG_INLINE int32_t HCCLANG_NAME(batch_commit, BatchCommit)(impl::Batch &batch)
{
    return impl::Commit(batch);
}

template <pipe_t = PIPE_S>
HCCLANG_INLINE int32_t HCCLANG_NAME(drain, Drain)(impl::Batch &batch)
{
    return impl::Drain(batch);
}

#undef HCCLANG_POST
