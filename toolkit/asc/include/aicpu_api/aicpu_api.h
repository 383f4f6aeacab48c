// What an AICPU kernel that is launched with <<<>>> may use, beside the C library.
#ifndef HCCLANG_ASC_AICPU_API_H
#define HCCLANG_ASC_AICPU_API_H

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

namespace AscendC {

using ::printf;

inline void DataStoreBarrier()
{
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

} // namespace AscendC

#endif
