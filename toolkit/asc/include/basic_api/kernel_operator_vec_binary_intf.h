// Sums, maxima and minima of two tensors in UB.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_VEC_BINARY_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_VEC_BINARY_INTF_H

#include "kernel_tensor.h"

namespace hcclang {

template <typename T>
HCCLANG_INLINE void Combine(AscendC::HcclReduceOp op, const AscendC::LocalTensor<T> &dst,
    const AscendC::LocalTensor<T> &left, const AscendC::LocalTensor<T> &right, int32_t count)
{
#if __NPU_ARCH__ == 3510
    static_assert(IS_ONE_OF<T, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, half,
        bfloat16_t, float>, "on the 950, Add, Max and Min take integers, half, bfloat16_t and float");
#else
    static_assert(IS_ONE_OF<T, int16_t, int32_t, half, float>,
        "on the A2 and A3, Add, Max and Min take int16_t, int32_t, half and float");
#endif
    Require(count >= 0, "gives a negative count");
    StartVectorInstruction();
    HcclangAivCombine(HcclangAivHere(), AddressOf(dst), AddressOf(left), AddressOf(right), NUMBER<T>, op, count);
}

} // namespace hcclang

namespace AscendC {

template <typename T>
HCCLANG_INLINE void Add(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1,
    const int32_t &count)
{
    hcclang::Combine(HCCL_REDUCE_SUM, dst, src0, src1, count);
}

template <typename T>
HCCLANG_INLINE void Max(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1,
    const int32_t &count)
{
    hcclang::Combine(HCCL_REDUCE_MAX, dst, src0, src1, count);
}

template <typename T>
HCCLANG_INLINE void Min(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1,
    const int32_t &count)
{
    hcclang::Combine(HCCL_REDUCE_MIN, dst, src0, src1, count);
}

} // namespace AscendC

#endif
