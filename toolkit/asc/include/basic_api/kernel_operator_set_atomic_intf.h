// The mode in which a core's stores to GM combine with what is there.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_SET_ATOMIC_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_SET_ATOMIC_INTF_H

#include "kernel_common.h"

namespace hcclang {

// Before the 950, another type compiles.
template <typename T>
HCCLANG_INLINE void SetAtomic(AscendC::HcclReduceOp op)
{
    constexpr bool isAtomic = IS_ONE_OF<T, int8_t, int16_t, int32_t, half, bfloat16_t, float>;
    static_assert(isAtomic || !IS_950, "atomic stores take int8_t, int16_t, int32_t, half, bfloat16_t and float");
    Require(isAtomic, "sets an atomic mode for a type other than int8_t, int16_t, int32_t, half, bfloat16_t and float");
    HcclangAivSetAtomic(HcclangAivHere(), NUMBER<T>, op);
}

} // namespace hcclang

namespace AscendC {

template <typename T>
HCCLANG_INLINE void SetAtomicAdd()
{
    hcclang::SetAtomic<T>(HCCL_REDUCE_SUM);
}

template <typename T>
HCCLANG_INLINE void SetAtomicMax()
{
    hcclang::SetAtomic<T>(HCCL_REDUCE_MAX);
}

template <typename T>
HCCLANG_INLINE void SetAtomicMin()
{
    hcclang::SetAtomic<T>(HCCL_REDUCE_MIN);
}

HCCLANG_INLINE void SetAtomicNone()
{
    HcclangAivSetAtomicNone();
}

HCCLANG_INLINE void DisableDmaAtomic()
{
    SetAtomicNone();
}

} // namespace AscendC

#endif
