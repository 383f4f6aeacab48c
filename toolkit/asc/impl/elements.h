// How the machine is told of element types and of their values.
#ifndef HCCLANG_ASC_ELEMENTS_H
#define HCCLANG_ASC_ELEMENTS_H

#include "adv_api/hccl/hccl_common.h"

namespace hcclang {

constexpr bool IS_950 = __NPU_ARCH__ == 3510;

template <typename T, typename... Others>
constexpr bool IS_ONE_OF = (std::is_same_v<T, Others> || ...);

template <typename T>
constexpr uint32_t NUMBER = AscendC::HCCL_DATA_TYPE_RESERVED;
template <>
inline constexpr uint32_t NUMBER<int8_t> = AscendC::HCCL_DATA_TYPE_INT8;
template <>
inline constexpr uint32_t NUMBER<int16_t> = AscendC::HCCL_DATA_TYPE_INT16;
template <>
inline constexpr uint32_t NUMBER<int32_t> = AscendC::HCCL_DATA_TYPE_INT32;
template <>
inline constexpr uint32_t NUMBER<int64_t> = AscendC::HCCL_DATA_TYPE_INT64;
template <>
inline constexpr uint32_t NUMBER<uint8_t> = AscendC::HCCL_DATA_TYPE_UINT8;
template <>
inline constexpr uint32_t NUMBER<uint16_t> = AscendC::HCCL_DATA_TYPE_UINT16;
template <>
inline constexpr uint32_t NUMBER<uint32_t> = AscendC::HCCL_DATA_TYPE_UINT32;
template <>
inline constexpr uint32_t NUMBER<uint64_t> = AscendC::HCCL_DATA_TYPE_UINT64;
template <>
inline constexpr uint32_t NUMBER<half> = AscendC::HCCL_DATA_TYPE_FP16;
template <>
inline constexpr uint32_t NUMBER<bfloat16_t> = AscendC::HCCL_DATA_TYPE_BFP16;
template <>
inline constexpr uint32_t NUMBER<float> = AscendC::HCCL_DATA_TYPE_FP32;
template <>
inline constexpr uint32_t NUMBER<double> = AscendC::HCCL_DATA_TYPE_FP64;
template <uint32_t number>
constexpr uint32_t NUMBER<Float8<number>> = number;

template <typename T>
HCCLANG_INLINE uint64_t BitsOf(T value)
{
    static_assert(sizeof(T) <= sizeof(uint64_t), "a scalar has at most 8 bytes");
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

// The 950 runs vector instructions in order. Earlier chips need a barrier between dependent ones.
HCCLANG_INLINE void StartVectorInstruction()
{
    if constexpr (IS_950) {
        pipe_barrier(PIPE_V);
    }
}

} // namespace hcclang

#endif
