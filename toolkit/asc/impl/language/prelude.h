// What Huawei's compiler adds to C++. The stand-in includes this before every source.
#ifndef HCCLANG_ASC_PRELUDE_H
#define HCCLANG_ASC_PRELUDE_H

#pragma GCC system_header

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <hcclang/aiv.h>

#define __gm__
#define __aicore__
#define __aicpu__
#define __sk__
#define __vector__
#define __inout_pipe__(pipe)
#define __simt_vf__
#define __simt_callee__
#define __launch_bounds__(threads)
// The stand-in finds these marks after preprocessing. It puts a variable in UB, and gives a kernel a prologue.
#define __ubuf__ __hcclang_ubuf__
#define __global__ __hcclang_global__

// A call's return address then lies in the kernel's own function.
#define HCCLANG_INLINE __attribute__((always_inline)) inline

#include "entry.h"
#include "intrinsics.h"
#include "pointers.h"
#include "scalars.h"
#include "threads.h"
#include "variables.h"
#ifdef HCCLANG_MIXED_SOURCE
#include "launch.h"
#endif

#endif
