// What a block knows of itself.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_SYS_VAR_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_SYS_VAR_INTF_H

#include <time.h>

#include "kernel_common.h"

namespace AscendC {

HCCLANG_INLINE int64_t GetBlockIdx()
{
    return get_block_idx();
}

HCCLANG_INLINE int64_t GetBlockNum()
{
    return get_block_num();
}

// This machine's time, counted at the rate of the chip's clock.
HCCLANG_INLINE int64_t GetSystemCycle()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000 + now.tv_nsec) / (hcclang::IS_950 ? 1 : 20);
}

HCCLANG_INLINE void InitSocState()
{
    HcclangAivSetAtomicNone();
}

HCCLANG_INLINE void Trap()
{
    HcclangAivTrap(HcclangAivHere(), "calls Trap");
}

} // namespace AscendC

#endif
