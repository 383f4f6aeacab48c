// Builds the requests of asc-comm, and posts them. Each of its classes is a thin layer over this.
#ifndef HCCLANG_ASC_COMM_REQUESTS_H
#define HCCLANG_ASC_COMM_REQUESTS_H

#pragma GCC system_header

#include <hcclang/one_sided.h>

#include "../../include/comm_api/aicore/asccomm/asccomm_common.h"

namespace hcclang::comm {

using Post = HcclangCommPost;
using Batch = asc::ubc_ctp_batch_handle;

constexpr uint32_t BLOCK_BYTES = 64;
constexpr uint32_t WORKSPACE_BYTES = 512;

template <typename...>
constexpr bool IS_EMULATED = false;

HCCLANG_INLINE Post Move(uint32_t operation, void *remote, void *local, uint64_t bytes)
{
    Post post{};
    post.operation = operation;
    post.remote = remote;
    post.local = local;
    post.bytes = bytes;
    return post;
}

HCCLANG_INLINE Post Write(void *dst, void *src, uint64_t bytes)
{
    return Move(HCCLANG_COMM_WRITE, dst, src, bytes);
}

HCCLANG_INLINE Post Read(void *dst, void *src, uint64_t bytes)
{
    return Move(HCCLANG_COMM_READ, src, dst, bytes);
}

HCCLANG_INLINE Post Segmented(uint32_t operation, void *remote, const asc::buf_desc *segments, uint32_t count)
{
    Post post = Move(operation, remote, nullptr, 0);
    post.segments = reinterpret_cast<const HcclangCommSegment *>(segments);
    post.segmentCount = count;
    return post;
}

HCCLANG_INLINE Post Write(void *dst, const asc::buf_desc *src, uint32_t count)
{
    return Segmented(HCCLANG_COMM_WRITE, dst, src, count);
}

HCCLANG_INLINE Post Read(const asc::buf_desc *dst, uint32_t count, void *src)
{
    return Segmented(HCCLANG_COMM_READ, src, dst, count);
}

template <typename T>
HCCLANG_INLINE Post Value(void *dst, T value)
{
    Post post = Move(HCCLANG_COMM_VALUE, dst, nullptr, sizeof(T));
    static_assert(sizeof(T) <= sizeof post.value, "a value that travels in a request has at most 16 bytes");
    __builtin_memcpy(post.value, &value, sizeof(T));
    return post;
}

template <typename T, asc::asccomm_reduce_op op>
HCCLANG_INLINE Post Reduce(void *dst, void *src, uint64_t count)
{
    using Op = asc::asccomm_reduce_op;
    Post post = Move(HCCLANG_COMM_REDUCE, dst, src, count * sizeof(T));
    post.type = NUMBER<T>;
    post.op = op == Op::SUM ? AscendC::HCCL_REDUCE_SUM
            : op == Op::MAX ? AscendC::HCCL_REDUCE_MAX : AscendC::HCCL_REDUCE_MIN;
    return post;
}

HCCLANG_INLINE Post Signalling(Post post, uint32_t op, void *word, uint64_t operand)
{
    post.signalOp = op;
    post.signal = word;
    post.operand = operand;
    return post;
}

HCCLANG_INLINE Post Notifying(const Post &post, void *word, uint64_t value)
{
    return Signalling(post, HCCLANG_COMM_STORE, word, value);
}

template <typename T>
HCCLANG_INLINE Post Atomic(uint32_t op, void *word, void *fetch, T operand, T compare = 0)
{
    static_assert(std::is_integral_v<T> && sizeof(T) >= 4, "an atomic takes integers of 32 or 64 bits");
    Post post = Signalling(Post{}, op, word, BitsOf(operand));
    post.fetch = fetch;
    post.compare = BitsOf(compare);
    post.signalBytes = sizeof(T);
    return post;
}

template <bool commit, const auto &config>
HCCLANG_INLINE int32_t Send(const char *call, asc::ChannelHandle channel, Post post)
{
    constexpr uint8_t odr = config.odr, fence = config.fence, cqe = config.cqe;
    post.call = call;
    post.channel = channel;
    post.odr = odr;
    post.fence = fence;
    post.cqe = cqe;
    post.commits = commit;
    return HcclangCommPostRequest(HcclangAivHere(), &post);
}

HCCLANG_INLINE int32_t Commit(asc::ChannelHandle channel)
{
    HcclangCommCommit(HcclangAivHere(), channel);
    return asc::HCOMM_SUCCESS;
}

HCCLANG_INLINE int32_t Drain(asc::ChannelHandle channel)
{
    HcclangCommDrain(HcclangAivHere(), channel);
    return asc::HCOMM_SUCCESS;
}

// `capacity` is in blocks.
HCCLANG_INLINE Batch MakeBatch(uint64_t handle, const void *workspace, uint32_t capacity)
{
    if (handle == 0 || workspace == nullptr || capacity == 0) {
        return Batch{};
    }
    return Batch{workspace, handle, HcclangCommChannelAmong(HcclangAivHere(), handle, 0), capacity, 0};
}

template <const auto &config>
HCCLANG_INLINE int32_t Stage(const char *call, Batch &batch, const Post &post)
{
    uint32_t staged = batch.staged + (post.signalOp == 0 ? 1 : 2);
    if (staged > batch.capacity || Send<false, config>(call, batch.selected, post) != asc::HCOMM_SUCCESS) {
        return asc::HCOMM_FAILED;
    }
    batch.staged = staged;
    return asc::HCOMM_SUCCESS;
}

HCCLANG_INLINE int32_t Commit(Batch &batch)
{
    if (batch.staged == 0) {
        return asc::HCOMM_FAILED;
    }
    batch.staged = 0;
    return Commit(batch.queue);
}

HCCLANG_INLINE int32_t Drain(Batch &batch)
{
    return batch.context == nullptr || batch.staged != 0 ? asc::HCOMM_FAILED : Drain(batch.queue);
}

} // namespace hcclang::comm

namespace asc {
namespace impl = hcclang::comm;
}

#endif
