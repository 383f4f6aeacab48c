// The shapes of copies.
#ifndef HCCLANG_ASC_KERNEL_STRUCT_DATA_COPY_H
#define HCCLANG_ASC_KERNEL_STRUCT_DATA_COPY_H

#include "kernel_common.h"

namespace AscendC {

// For DataCopy all three lengths are in units of 32 bytes. For DataCopyPad, as in DataCopyExtParams.
struct DataCopyParams {
    DataCopyParams() = default;

    HCCLANG_INLINE DataCopyParams(uint16_t count, uint16_t len, uint16_t srcStrideIn, uint16_t dstStrideIn)
        : blockCount(count), blockLen(len), srcStride(srcStrideIn), dstStride(dstStrideIn)
    {}

    uint16_t blockCount = 1;
    uint16_t blockLen = 0;
    union {
        uint16_t srcStride = 0;
        uint16_t srcGap;
    };
    union {
        uint16_t dstStride = 0;
        uint16_t dstGap;
    };
};

// A row is `blockLen` bytes. Strides are the gaps between rows: in bytes in GM, and in 32 bytes in UB.
struct DataCopyExtParams {
    using Stride = std::conditional_t<hcclang::IS_950, int64_t, uint32_t>;

    DataCopyExtParams() = default;

    HCCLANG_INLINE DataCopyExtParams(uint16_t count, uint32_t len, Stride srcStrideIn, Stride dstStrideIn, uint32_t rsvIn)
        : blockCount(count), blockLen(len), srcStride(srcStrideIn), dstStride(dstStrideIn), rsv(rsvIn)
    {}

    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    Stride srcStride = 0;
    Stride dstStride = 0;
    uint32_t rsv = 0;
};

// Paddings are in elements.
template <typename T>
struct DataCopyPadExtParams {
    DataCopyPadExtParams() = default;

    HCCLANG_INLINE DataCopyPadExtParams(bool isPadValue, uint8_t leftPadValue, uint8_t rightPadValue, T padValue)
        : isPad(isPadValue), leftPadding(leftPadValue), rightPadding(rightPadValue),
          paddingValue(hcclang::BitCast<decltype(paddingValue)>(padValue))
    {}

    bool isPad = false;
    uint8_t leftPadding = 0;
    uint8_t rightPadding = 0;
    // An 8-bit floating-point number is given by its bits.
    std::conditional_t<std::is_class_v<T> && sizeof(T) == 1, uint8_t, T> paddingValue = {};
};

// Its value is the bits of an element.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

} // namespace AscendC

#endif
