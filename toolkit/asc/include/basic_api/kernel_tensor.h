// Views of UB and of GM, and scalar accesses to them.
#ifndef HCCLANG_ASC_KERNEL_TENSOR_H
#define HCCLANG_ASC_KERNEL_TENSOR_H

#include "kernel_common.h"

namespace AscendC {

enum class CacheMode { CACHE_MODE_DISABLE = 0, CACHE_MODE_NORMAL = 1, CACHE_MODE_LAST = 2, CACHE_MODE_PERSISTENT = 4 };
enum class CacheRwMode { READ = 1, WRITE = 2, RW = 3 };

template <typename T>
class LocalTensor {
public:
    using PrimType = T;

    LocalTensor() = default;

    HCCLANG_INLINE uint64_t GetPhyAddr(const uint32_t offset = 0) const
    {
        return reinterpret_cast<uint64_t>(start + offset);
    }

    HCCLANG_INLINE T GetValue(const uint32_t index) const
    {
        return hcclang::BitCast<T>(HcclangAivReadUb(HcclangAivHere(), start + index, sizeof(T)));
    }

    template <typename S>
    HCCLANG_INLINE void SetValue(const uint32_t index, const S value) const
    {
        HcclangAivWriteUb(HcclangAivHere(), start + index, sizeof(T), hcclang::BitsOf(static_cast<T>(value)));
    }

    HCCLANG_INLINE T &operator()(const uint32_t offset) const
    {
        return start[offset];
    }

    HCCLANG_INLINE LocalTensor operator[](const uint32_t offset) const
    {
        return {start + offset, bytes - offset * sizeof(T), buffer};
    }

    template <typename U>
    HCCLANG_INLINE LocalTensor<U> ReinterpretCast() const
    {
        return {start, bytes, buffer};
    }

    HCCLANG_INLINE uint32_t GetSize() const
    {
        return bytes / sizeof(T);
    }

    HCCLANG_INLINE void SetSize(const uint32_t size)
    {
        bytes = size * sizeof(T);
    }

private:
    template <typename>
    friend class LocalTensor;
    template <TPosition>
    friend class TBuf;
    template <TPosition, TPosition, int32_t, auto>
    friend class TQueBind;

    HCCLANG_INLINE LocalTensor(void *start, uint64_t bytes, void *buffer)
        : start(static_cast<T *>(start)), bytes(static_cast<uint32_t>(bytes)), buffer(buffer)
    {}

    T *start = nullptr;
    uint32_t bytes = 0;
    // The start of the buffer that it is a part of.
    void *buffer = nullptr;
};

template <typename T>
class GlobalTensor {
public:
    using PrimType = T;

    HCCLANG_INLINE void SetGlobalBuffer(T *buffer, uint64_t bufferSize = 0)
    {
        start = buffer;
        size = bufferSize;
    }

    HCCLANG_INLINE const T *GetPhyAddr() const
    {
        return start;
    }

    HCCLANG_INLINE T *GetPhyAddr(const uint64_t offset) const
    {
        return start + offset;
    }

    HCCLANG_INLINE T GetValue(const uint64_t offset) const
    {
        return hcclang::BitCast<T>(HcclangAivReadGm(HcclangAivHere(), start + offset, sizeof(T)));
    }

    HCCLANG_INLINE void SetValue(const uint64_t offset, T value)
    {
        HcclangAivWriteGm(HcclangAivHere(), start + offset, sizeof(T), hcclang::BitsOf(value));
    }

    HCCLANG_INLINE T &operator()(const uint64_t offset) const
    {
        return start[offset];
    }

    HCCLANG_INLINE GlobalTensor operator[](const uint64_t offset) const
    {
        GlobalTensor rest;
        rest.SetGlobalBuffer(start + offset, size - offset);
        return rest;
    }

    HCCLANG_INLINE uint64_t GetSize() const
    {
        return size;
    }

    // The L2 cache is coherent, so a hint changes no value.
    template <CacheRwMode rwMode = CacheRwMode::RW>
    HCCLANG_INLINE void SetL2CacheHint(CacheMode)
    {}

private:
    T *start = nullptr;
    uint64_t size = 0;
};

} // namespace AscendC

namespace hcclang {

template <typename T>
HCCLANG_INLINE void *AddressOf(const AscendC::LocalTensor<T> &tensor)
{
    return reinterpret_cast<void *>(tensor.GetPhyAddr());
}

} // namespace hcclang

#endif
