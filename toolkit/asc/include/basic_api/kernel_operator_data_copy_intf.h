// Copies between GM and UB, and within UB.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_DATA_COPY_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_DATA_COPY_INTF_H

#include "kernel_struct_data_copy.h"
#include "kernel_tensor.h"

namespace hcclang {

// Lengths are in bytes.
template <typename T>
HCCLANG_INLINE HcclangAivCopy Rows(const AscendC::GlobalTensor<T> &gm, const AscendC::LocalTensor<T> &ub,
    uint32_t rows, uint64_t bytes, int64_t gmGap, int64_t ubGap)
{
    Require(rows <= 4095, "gives a blockCount above 4,095");
    Require(gmGap >= 0 && ubGap >= 0, "gives a negative stride, which is not emulated");
    HcclangAivCopy copy = {gm.GetPhyAddr(0), AddressOf(ub), bytes, uint64_t(gmGap), uint64_t(ubGap)};
    copy.rows = rows;
    copy.elementBytes = sizeof(T);
    return copy;
}

HCCLANG_INLINE void MakeExact(HcclangAivCopy &copy)
{
    Require(copy.bytes < (2 << 20), "gives a blockLen of 2 MiB or more");
    copy.isExact = true;
}

template <typename T, typename Shape, typename Padding>
HCCLANG_INLINE void LoadPadded(const AscendC::LocalTensor<T> &dst, const AscendC::GlobalTensor<T> &src,
    const Shape &shape, const Padding &padding)
{
    HcclangAivCopy copy =
        Rows(src, dst, shape.blockCount, shape.blockLen, shape.srcStride, int64_t(shape.dstStride) * 32);
    MakeExact(copy);
    Require(max(padding.leftPadding, padding.rightPadding) * sizeof(T) <= 32, "gives a padding above 32 bytes");
    copy.pads = padding.isPad;
    copy.leftPad = padding.leftPadding;
    copy.rightPad = padding.rightPadding;
    copy.padValue = BitsOf(padding.paddingValue);
    HcclangAivLoad(HcclangAivHere(), &copy);
}

template <typename T, typename Shape>
HCCLANG_INLINE void StorePadded(const AscendC::GlobalTensor<T> &dst, const AscendC::LocalTensor<T> &src,
    const Shape &shape)
{
    HcclangAivCopy copy =
        Rows(dst, src, shape.blockCount, shape.blockLen, shape.dstStride, int64_t(shape.srcStride) * 32);
    MakeExact(copy);
    HcclangAivStore(HcclangAivHere(), &copy);
}

} // namespace hcclang

namespace AscendC {

// The forms with a count round its bytes down to a multiple of 32.
template <typename T>
HCCLANG_INLINE void DataCopy(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const uint32_t count)
{
    const HcclangAivCopy copy = hcclang::Rows(src, dst, 1, count * sizeof(T), 0, 0);
    HcclangAivLoad(HcclangAivHere(), &copy);
}

template <typename T>
HCCLANG_INLINE void DataCopy(const GlobalTensor<T> &dst, const LocalTensor<T> &src, const uint32_t count)
{
    const HcclangAivCopy copy = hcclang::Rows(dst, src, 1, count * sizeof(T), 0, 0);
    HcclangAivStore(HcclangAivHere(), &copy);
}

template <typename T>
HCCLANG_INLINE void DataCopy(const LocalTensor<T> &dst, const LocalTensor<T> &src, const uint32_t count)
{
    hcclang::StartVectorInstruction();
    HcclangAivCast(HcclangAivHere(), hcclang::AddressOf(dst), hcclang::NUMBER<T>, hcclang::AddressOf(src),
        hcclang::NUMBER<T>, 0, count - count % (ONE_BLK_SIZE / sizeof(T)));
}

template <typename T>
HCCLANG_INLINE void DataCopy(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const DataCopyParams &shape)
{
    const HcclangAivCopy copy =
        hcclang::Rows(src, dst, shape.blockCount, shape.blockLen * 32, shape.srcStride * 32, shape.dstStride * 32);
    HcclangAivLoad(HcclangAivHere(), &copy);
}

template <typename T>
HCCLANG_INLINE void DataCopy(const GlobalTensor<T> &dst, const LocalTensor<T> &src, const DataCopyParams &shape)
{
    const HcclangAivCopy copy =
        hcclang::Rows(dst, src, shape.blockCount, shape.blockLen * 32, shape.dstStride * 32, shape.srcStride * 32);
    HcclangAivStore(HcclangAivHere(), &copy);
}

template <typename T>
HCCLANG_INLINE void DataCopyPad(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const DataCopyExtParams &shape,
    const DataCopyPadExtParams<T> &padding)
{
    hcclang::LoadPadded(dst, src, shape, padding);
}

template <typename T>
HCCLANG_INLINE void DataCopyPad(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const DataCopyParams &shape,
    const DataCopyPadParams &padding)
{
    hcclang::LoadPadded(dst, src, shape, padding);
}

template <typename T>
HCCLANG_INLINE void DataCopyPad(const GlobalTensor<T> &dst, const LocalTensor<T> &src, const DataCopyExtParams &shape)
{
    hcclang::StorePadded(dst, src, shape);
}

template <typename T>
HCCLANG_INLINE void DataCopyPad(const GlobalTensor<T> &dst, const LocalTensor<T> &src, const DataCopyParams &shape)
{
    hcclang::StorePadded(dst, src, shape);
}

} // namespace AscendC

#endif
