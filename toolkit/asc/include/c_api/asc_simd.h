// The part of AscendC's C interface that communication kernels use.
#ifndef HCCLANG_ASC_SIMD_H
#define HCCLANG_ASC_SIMD_H

#include "sync/sync.h"
#include "vector_datamove/vector_datamove.h"

HCCLANG_INLINE void asc_init()
{
    HcclangAivSetAtomicNone();
}

HCCLANG_INLINE int64_t asc_get_block_idx()
{
    return get_block_idx();
}

HCCLANG_INLINE int64_t asc_get_block_num()
{
    return get_block_num();
}

#endif
