// The cache through which a core's scalar accesses to GM go.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_CACHE_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_CACHE_INTF_H

#include "kernel_tensor.h"

namespace AscendC {

enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

template <typename T, CacheLine entireType, DcciDst dcciDst = DcciDst::CACHELINE_OUT>
HCCLANG_INLINE void DataCacheCleanAndInvalid(const GlobalTensor<T> &dst)
{
    dcci(dst.GetPhyAddr(), uint64_t(entireType), uint64_t(dcciDst));
}

} // namespace AscendC

#endif
