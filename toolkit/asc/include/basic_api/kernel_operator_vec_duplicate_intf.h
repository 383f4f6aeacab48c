// Filling a tensor in UB.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_VEC_DUPLICATE_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_VEC_DUPLICATE_INTF_H

#include "kernel_tensor.h"

namespace AscendC {

template <typename T>
HCCLANG_INLINE void Duplicate(const LocalTensor<T> &dst, const T &scalarValue, const int32_t &count)
{
#if __NPU_ARCH__ == 3510
    static_assert((hcclang::NUMBER<T> != HCCL_DATA_TYPE_RESERVED && !std::is_same_v<T, double>) || std::is_same_v<T, bool>,
        "on the 950, Duplicate takes bool, integers, and floating-point types of at most 32 bits");
#else
    static_assert(hcclang::IS_ONE_OF<T, int16_t, uint16_t, int32_t, uint32_t, half, bfloat16_t, float>,
        "on the A2 and A3, Duplicate takes only types of 16 and 32 bits");
#endif
    hcclang::Require(count >= 0, "gives a negative count");
    hcclang::StartVectorInstruction();
    HcclangAivDuplicate(HcclangAivHere(), hcclang::AddressOf(dst), hcclang::BitsOf(scalarValue), sizeof(T), count);
}

} // namespace AscendC

#endif
