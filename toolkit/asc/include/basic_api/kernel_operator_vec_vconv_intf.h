// Converting a tensor in UB to another type.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_VEC_VCONV_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_VEC_VCONV_INTF_H

#include "kernel_tensor.h"

namespace AscendC {

enum class RoundMode : uint8_t {
    CAST_NONE,
    CAST_RINT,
    CAST_FLOOR,
    CAST_CEIL,
    CAST_ROUND,
    CAST_TRUNC,
    CAST_ODD,
#if __NPU_ARCH__ == 3510
    CAST_HYBRID,
#endif
};

} // namespace AscendC

namespace hcclang {

// The modes in which the chip converts between two types, with a bit for each RoundMode. int32_t to
// half is left out, since it scales by a register that is not emulated.
template <typename From, typename To>
constexpr uint32_t CastModes()
{
    constexpr uint32_t NONE = 1, RINT = 2, ROUND = 16, TRUNC = 32, ODD = 64, HYBRID = 128;
    constexpr uint32_t ROUNDING = 0b111110, NONE_950 = IS_950 ? NONE : 0;
    using Hif8 = Float8<AscendC::HCCL_DATA_TYPE_HIF8>;
    using E4M3 = Float8<AscendC::HCCL_DATA_TYPE_FP8E4M3>;
    using E5M2 = Float8<AscendC::HCCL_DATA_TYPE_FP8E5M2>;
    const auto when = [](bool holds, uint32_t modes) { return holds ? modes : 0; };
    if constexpr (IS_ONE_OF<From, float>) {
        return when(IS_ONE_OF<To, half>, NONE | ROUNDING | ODD) |
               when(IS_ONE_OF<To, float, bfloat16_t, int16_t, int32_t, int64_t>, ROUNDING) |
               when(IS_ONE_OF<To, E4M3, E5M2>, RINT) | when(IS_ONE_OF<To, Hif8>, ROUND | HYBRID);
    } else if constexpr (IS_ONE_OF<From, half>) {
        return when(IS_ONE_OF<To, float, int8_t, uint8_t>, NONE) |
               when(IS_ONE_OF<To, int8_t, uint8_t, int16_t, int32_t>, ROUNDING) |
               when(IS_950 && IS_ONE_OF<To, bfloat16_t>, ROUNDING) | when(IS_ONE_OF<To, Hif8>, ROUND | HYBRID);
    } else if constexpr (IS_ONE_OF<From, bfloat16_t>) {
        return when(IS_ONE_OF<To, float>, NONE) |
               when(IS_ONE_OF<To, int32_t> || (IS_950 && IS_ONE_OF<To, half>), ROUNDING);
    } else if constexpr (IS_ONE_OF<From, int8_t>) {
        return when(IS_ONE_OF<To, half>, NONE) | when(IS_ONE_OF<To, int16_t, int32_t>, NONE_950);
    } else if constexpr (IS_ONE_OF<From, uint8_t>) {
        return when(IS_ONE_OF<To, half>, NONE) | when(IS_ONE_OF<To, uint16_t, uint32_t>, NONE_950);
    } else if constexpr (IS_ONE_OF<From, int16_t>) {
        return when(IS_ONE_OF<To, half>, NONE | ROUNDING) | when(IS_ONE_OF<To, float>, NONE) |
               when(IS_ONE_OF<To, uint8_t, int32_t, uint32_t>, NONE_950);
    } else if constexpr (IS_ONE_OF<From, uint16_t>) {
        return when(IS_ONE_OF<To, uint8_t, uint32_t>, NONE_950);
    } else if constexpr (IS_ONE_OF<From, int32_t>) {
        return when(IS_ONE_OF<To, float>, NONE | ROUNDING) | when(IS_ONE_OF<To, int16_t, int64_t>, NONE) |
               when(IS_ONE_OF<To, uint8_t, uint16_t>, NONE_950);
    } else if constexpr (IS_ONE_OF<From, uint32_t>) {
        return when(IS_ONE_OF<To, uint8_t, int16_t, uint16_t>, NONE_950);
    } else if constexpr (IS_ONE_OF<From, int64_t>) {
        return when(IS_ONE_OF<To, float> || (IS_950 && IS_ONE_OF<To, double>), ROUNDING) |
               when(IS_ONE_OF<To, int32_t>, NONE);
    } else if constexpr (IS_ONE_OF<From, double>) {
        return when(IS_950 && IS_ONE_OF<To, float, bfloat16_t>, ROUNDING) |
               when(IS_950 && IS_ONE_OF<To, int32_t, int64_t>, TRUNC);
    } else {
        return when(IS_ONE_OF<From, Hif8, E4M3, E5M2> && IS_ONE_OF<To, float>, NONE) |
               when(IS_ONE_OF<From, Hif8> && IS_ONE_OF<To, half>, NONE);
    }
}

} // namespace hcclang

namespace AscendC {

// On the 950 any two types compile.
template <typename T, typename U>
HCCLANG_INLINE void Cast(const LocalTensor<T> &dst, const LocalTensor<U> &src, const RoundMode &roundMode,
    const uint32_t count)
{
    constexpr uint32_t modes = hcclang::CastModes<U, T>();
    static_assert(modes != 0 || hcclang::IS_950, "the A2 and A3 have no Cast between these types");
    hcclang::Require(modes != 0, "casts between two types that the chip does not convert");
    hcclang::Require(modes >> uint8_t(roundMode) & 1, "casts with a RoundMode that the chip lacks for these types");
    hcclang::StartVectorInstruction();
    HcclangAivCast(HcclangAivHere(), hcclang::AddressOf(dst), hcclang::NUMBER<T>, hcclang::AddressOf(src),
        hcclang::NUMBER<U>, uint8_t(roundMode), count);
}

} // namespace AscendC

#endif
