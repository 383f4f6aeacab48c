// Constants, positions, events, and the records that describe a kernel to the loader.
#ifndef HCCLANG_ASC_KERNEL_COMMON_H
#define HCCLANG_ASC_KERNEL_COMMON_H

#include "../../impl/elements.h"

#define GM_ADDR __gm__ uint8_t *
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)

enum KernelType { K_TYPE_AICORE = 1, K_TYPE_AIC = 2, K_TYPE_AIV = 3 };
enum FuncMetaType { F_TYPE_KTYPE = 1 };

struct BaseTlv {
    unsigned short type;
    unsigned short len;
};

struct FunMetaKType {
    BaseTlv head;
    unsigned int ktype;
};

struct FunLevelKType {
    FunMetaKType ktypeMeta;
};

// Every kernel runs on the vector cores alone.
enum KernelMetaType : uint8_t { KERNEL_TYPE_AIV_ONLY };
#define KERNEL_TASK_TYPE_DEFAULT(type) static_assert(type == KERNEL_TYPE_AIV_ONLY)

// Super kernels are not emulated, so binding one has no effect.
#define SK_BIND(...) static_assert(true)

namespace AscendC {

namespace Std {
using std::conditional;
using std::conditional_t;
using std::enable_if;
using std::enable_if_t;
using std::is_same;
using std::is_same_v;
} // namespace Std

template <typename T, typename U>
using IsSameType = std::is_same<T, U>;

constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr uint32_t CACHE_LINE_SIZE = 64;

// Those of the cube cores are left out.
enum class TPosition : uint8_t { GM = 0, VECIN = 9, VECOUT = 10, VECCALC = 11, LCM = VECCALC };
using QuePosition = TPosition;

using TEventID = int8_t;

// The pipe that sets a flag is in the high digit, and the one that waits for it in the low digit.
enum class HardEvent : uint8_t {
    MTE2_V = PIPE_MTE2 << 4 | PIPE_V,
    V_MTE2 = PIPE_V << 4 | PIPE_MTE2,
    MTE3_V = PIPE_MTE3 << 4 | PIPE_V,
    V_MTE3 = PIPE_V << 4 | PIPE_MTE3,
    V_V = PIPE_V << 4 | PIPE_V,
    MTE3_MTE2 = PIPE_MTE3 << 4 | PIPE_MTE2,
    MTE2_MTE3 = PIPE_MTE2 << 4 | PIPE_MTE3,
    S_V = PIPE_S << 4 | PIPE_V,
    V_S = PIPE_V << 4 | PIPE_S,
    S_MTE2 = PIPE_S << 4 | PIPE_MTE2,
    MTE2_S = PIPE_MTE2 << 4 | PIPE_S,
    S_MTE3 = PIPE_S << 4 | PIPE_MTE3,
    MTE3_S = PIPE_MTE3 << 4 | PIPE_S,
};

class TPipe;

} // namespace AscendC

HCCLANG_INLINE AscendC::TPipe *GetTPipePtr()
{
    return static_cast<AscendC::TPipe *>(HcclangAivCurrent()->pipe);
}

#endif
