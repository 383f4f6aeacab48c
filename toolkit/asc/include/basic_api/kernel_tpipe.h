// UB's buffers and queues, and the pipe that hands out them and the ids of events.
#ifndef HCCLANG_ASC_KERNEL_TPIPE_H
#define HCCLANG_ASC_KERNEL_TPIPE_H

#include "kernel_tensor.h"

namespace AscendC {

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind {
    static_assert(src != TPosition::GM || dst != TPosition::GM, "one end of a queue must be in UB");
    static_assert(depth > 0, "a queue of depth 0 is not emulated");

public:
    template <typename T>
    HCCLANG_INLINE LocalTensor<T> AllocTensor()
    {
        void *buffer = HcclangAivAllocTensor(HcclangAivHere(), queue);
        return {buffer, bytes, buffer};
    }

    template <typename T>
    HCCLANG_INLINE bool EnQue(const LocalTensor<T> &tensor)
    {
        HcclangAivEnQue(HcclangAivHere(), queue, tensor.buffer);
        return true;
    }

    template <typename T>
    HCCLANG_INLINE LocalTensor<T> DeQue()
    {
        void *buffer = HcclangAivDeQue(HcclangAivHere(), queue);
        return {buffer, bytes, buffer};
    }

    template <typename T>
    HCCLANG_INLINE void FreeTensor(LocalTensor<T> &tensor)
    {
        HcclangAivFreeTensor(HcclangAivHere(), queue, tensor.buffer);
    }

private:
    friend class TPipe;

    static constexpr pipe_t PRODUCER = dst == TPosition::GM ? PIPE_V : PIPE_MTE2;
    static constexpr pipe_t CONSUMER = src == TPosition::GM ? PIPE_V : PIPE_MTE3;

    uint32_t queue = 0;
    uint32_t bytes = 0;
};

template <TPosition pos, int32_t depth, auto mask = 0>
class TQue : public TQueBind<pos == TPosition::VECIN ? TPosition::GM : pos,
                 pos == TPosition::VECIN ? pos : TPosition::GM, depth, mask> {
    static_assert(pos == TPosition::VECIN || pos == TPosition::VECOUT, "a TQue is at VECIN or VECOUT");
};

template <TPosition pos = TPosition::LCM>
class TBuf {
public:
    template <typename T>
    HCCLANG_INLINE LocalTensor<T> Get()
    {
        return {buffer, bytes, buffer};
    }

    template <typename T>
    HCCLANG_INLINE LocalTensor<T> Get(uint32_t len)
    {
        return GetWithOffset<T>(len, 0);
    }

    template <typename T>
    HCCLANG_INLINE LocalTensor<T> GetWithOffset(uint32_t size, uint32_t bufOffset)
    {
        return {buffer + bufOffset, size * sizeof(T), buffer};
    }

    // A TBuf has a queue's calls, but they order nothing.
    template <typename T>
    HCCLANG_INLINE LocalTensor<T> AllocTensor()
    {
        return Get<T>();
    }

    template <typename T>
    HCCLANG_INLINE void EnQue(const LocalTensor<T> &)
    {}

    template <typename T>
    HCCLANG_INLINE LocalTensor<T> DeQue()
    {
        return Get<T>();
    }

    template <typename T>
    HCCLANG_INLINE void FreeTensor(LocalTensor<T> &)
    {}

private:
    friend class TPipe;

    char *buffer = nullptr;
    uint32_t bytes = 0;
};

class TPipe {
public:
    HCCLANG_INLINE TPipe()
    {
        HcclangAivSetAtomicNone();
        Init();
    }

    HCCLANG_INLINE ~TPipe()
    {
        if (!isDestroyed) {
            Destroy();
        }
    }

    HCCLANG_INLINE void Init()
    {
        HcclangAivCurrent()->pipe = this;
        isDestroyed = false;
    }

    HCCLANG_INLINE void Reset()
    {
        HcclangAivResetBuffers(HcclangAivHere());
        __builtin_memset(taken, 0, sizeof taken);
    }

    HCCLANG_INLINE void Destroy()
    {
        Reset();
        isDestroyed = true;
    }

    template <TPosition src, TPosition dst, int32_t depth, auto mask>
    HCCLANG_INLINE bool InitBuffer(TQueBind<src, dst, depth, mask> &que, uint8_t num, uint32_t len)
    {
        que.bytes = Padded(len);
        que.queue = HcclangAivNewQueue(HcclangAivHere(), que.PRODUCER, que.CONSUMER, depth, num, que.bytes);
        return true;
    }

    template <TPosition pos>
    HCCLANG_INLINE bool InitBuffer(TBuf<pos> &buf, uint32_t len)
    {
        buf.bytes = Padded(len);
        buf.buffer = static_cast<char *>(HcclangAivNewBuffer(HcclangAivHere(), buf.bytes));
        return true;
    }

    // The lowest id that is not allocated.
    HCCLANG_INLINE TEventID FetchEventID(HardEvent evt)
    {
        hcclang::Require(GetTPipePtr() != nullptr, "asks for an event's id, but has no TPipe");
        hcclang::Require(Taken(evt) != 0xFF, "has allocated all 8 ids of an event");
        return static_cast<TEventID>(__builtin_ctz(~Taken(evt)));
    }

    template <HardEvent evt>
    HCCLANG_INLINE TEventID FetchEventID()
    {
        return FetchEventID(evt);
    }

    template <HardEvent evt>
    HCCLANG_INLINE TEventID AllocEventID()
    {
        const TEventID id = FetchEventID(evt);
        Taken(evt) |= 1 << id;
        return id;
    }

    template <HardEvent evt>
    HCCLANG_INLINE void ReleaseEventID(TEventID id)
    {
        Taken(evt) &= ~(1 << id);
    }

private:
    static constexpr uint32_t Padded(uint32_t bytes)
    {
        return (bytes + ONE_BLK_SIZE - 1) / ONE_BLK_SIZE * ONE_BLK_SIZE;
    }

    HCCLANG_INLINE uint8_t &Taken(HardEvent evt)
    {
        return taken[static_cast<uint8_t>(evt)];
    }

    // By event: a bit for each id that is allocated.
    uint8_t taken[PIPE_ALL << 4] = {};
    bool isDestroyed;
};

} // namespace AscendC

#endif
