// Printing, which goes to the process's standard output unless ASCENDC_DUMP is 0.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_DUMP_TENSOR_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_DUMP_TENSOR_INTF_H

#include "kernel_common.h"

#ifndef ONE_CORE_DUMP_SIZE
#define ONE_CORE_DUMP_SIZE (1024 * 1024)
#endif

namespace AscendC {

template <typename... Args>
HCCLANG_INLINE void PRINTF([[maybe_unused]] const char *fmt, [[maybe_unused]] Args &&...args)
{
#if !defined(ASCENDC_DUMP) || ASCENDC_DUMP != 0
    // The plus turns a narrow floating-point number, or a built-in variable, into a plain one.
    __builtin_printf(fmt, +args...);
#endif
}

template <typename... Args>
HCCLANG_INLINE void printf(const char *fmt, Args &&...args)
{
    PRINTF(fmt, args...);
}

// Older kernels name the memory that takes their text. Here none is needed.
HCCLANG_INLINE void InitDump(bool /*mixFlag*/, uint32_t /*gmLen*/) {}
HCCLANG_INLINE void InitDump(bool /*mixFlag*/, GM_ADDR /*dumpStartAddr*/, uint32_t /*gmLen*/) {}

} // namespace AscendC

#endif
