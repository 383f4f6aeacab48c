// Copies between GM and UB, in the C interface. Those with _align move exact bytes, and the others round
// them down to a multiple of 32. Those with _sync end with a barrier of all pipes.
#ifndef HCCLANG_ASC_VECTOR_DATAMOVE_H
#define HCCLANG_ASC_VECTOR_DATAMOVE_H

namespace hcclang {

HCCLANG_INLINE HcclangAivCopy Row(const void *gm, const void *ub, uint32_t bytes, uint32_t elementBytes, bool isExact)
{
    Require(bytes < (2 << 20), "copies 2 MiB or more at once");
    return {const_cast<void *>(gm), const_cast<void *>(ub), bytes, 0, 0, 0, 1, elementBytes, 0, 0, false, isExact};
}

} // namespace hcclang

#define HCCLANG_COPIES(name, call, gm, ub)                                        \
    HCCLANG_INLINE void name(void *dst, const void *src, uint32_t size)           \
    {                                                                             \
        const HcclangAivCopy copy = hcclang::Row(gm, ub, size, 1, false);         \
        call(HcclangAivHere(), &copy);                                            \
    }                                                                             \
    template <typename T>                                                         \
    HCCLANG_INLINE void name##_align(T *dst, const T *src, uint32_t size)         \
    {                                                                             \
        const HcclangAivCopy copy = hcclang::Row(gm, ub, size, sizeof(T), true);  \
        call(HcclangAivHere(), &copy);                                            \
    }                                                                             \
    HCCLANG_INLINE void name##_sync(void *dst, const void *src, uint32_t size)    \
    {                                                                             \
        name(dst, src, size);                                                     \
        pipe_barrier(PIPE_ALL);                                                   \
    }                                                                             \
    template <typename T>                                                         \
    HCCLANG_INLINE void name##_align_sync(T *dst, const T *src, uint32_t size)    \
    {                                                                             \
        name##_align(dst, src, size);                                             \
        pipe_barrier(PIPE_ALL);                                                   \
    }

HCCLANG_COPIES(asc_copy_gm2ub, HcclangAivLoad, src, dst)
HCCLANG_COPIES(asc_copy_ub2gm, HcclangAivStore, dst, src)

#undef HCCLANG_COPIES

#endif
