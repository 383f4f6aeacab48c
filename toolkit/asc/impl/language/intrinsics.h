// The compiler's built-in functions and variables, which lie below AscendC.
#ifndef HCCLANG_ASC_INTRINSICS_H
#define HCCLANG_ASC_INTRINSICS_H

enum pipe_t {
    PIPE_S = HCCLANG_AIV_S,
    PIPE_V = HCCLANG_AIV_V,
    PIPE_MTE2 = HCCLANG_AIV_MTE2,
    PIPE_MTE3 = HCCLANG_AIV_MTE3,
    PIPE_ALL = HCCLANG_AIV_ALL,
};

enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

HCCLANG_INLINE void pipe_barrier(pipe_t pipe)
{
    HcclangAivBarrier(HcclangAivHere(), pipe);
}

HCCLANG_INLINE void set_flag(pipe_t from, pipe_t to, uint64_t id)
{
    HcclangAivSetFlag(HcclangAivHere(), from, to, static_cast<uint32_t>(id));
}

HCCLANG_INLINE void wait_flag(pipe_t from, pipe_t to, uint64_t id)
{
    HcclangAivWaitFlag(HcclangAivHere(), from, to, static_cast<uint32_t>(id));
}

enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

// Writes back and drops lines of the scalar cache.
HCCLANG_INLINE void dcci(const volatile void *gm, uint64_t lines, uint64_t memory = CACHELINE_OUT)
{
    if (memory == CACHELINE_ALL || memory == CACHELINE_OUT) {
        HcclangAivFlushCache(HcclangAivHere(), const_cast<const void *>(gm), lines == ENTIRE_DATA_CACHE);
    }
}

HCCLANG_INLINE int64_t get_block_idx()
{
    return HcclangAivCurrent()->index;
}

HCCLANG_INLINE int64_t get_block_num()
{
    return HcclangAivCurrent()->count;
}

namespace hcclang {

// Unlike a macro, an object lets a kernel use the same name for a variable of its own.
template <int64_t (*read)()>
struct BuiltInVariable {
    HCCLANG_INLINE operator int64_t() const
    {
        return read();
    }
};

// Stops the kernel unless something holds. `otherwise` completes "the kernel ...".
HCCLANG_INLINE void Require(bool holds, const char *otherwise)
{
    if (!holds) {
        HcclangAivTrap(HcclangAivHere(), otherwise);
    }
}

} // namespace hcclang

inline constexpr hcclang::BuiltInVariable<get_block_idx> block_idx;
inline constexpr hcclang::BuiltInVariable<get_block_num> block_num;

// Only a super kernel calls this, and those are not emulated.
HCCLANG_INLINE uint64_t get_para_base()
{
    HcclangAivTrap(HcclangAivHere(), "calls get_para_base, which is not emulated");
}

#if __NPU_ARCH__ == 3510
namespace hcclang {

template <typename T>
HCCLANG_INLINE HcclangAivCopy Burst(const T *gm, T *ub, uint32_t bursts, uint32_t bytes)
{
    Require(bursts == 1, "copies several bursts with an intrinsic, which is not emulated");
    return {const_cast<T *>(gm), ub, bytes, 0, 0, 0, 1, sizeof(T), 0, 0, false, true};
}

} // namespace hcclang

template <typename T>
HCCLANG_INLINE void copy_gm_to_ubuf_align_v2(T *dst, const T *src, uint8_t, uint32_t bursts, uint32_t bytes,
    uint8_t leftPadding, uint8_t rightPadding, bool, uint8_t, uint64_t, uint32_t)
{
    HcclangAivCopy copy = hcclang::Burst(src, dst, bursts, bytes);
    copy.leftPad = leftPadding;
    copy.rightPad = rightPadding;
    HcclangAivLoad(HcclangAivHere(), &copy);
}

template <typename T>
HCCLANG_INLINE void copy_ubuf_to_gm_align_v2(const T *dst, T *src, uint8_t, uint32_t bursts, uint32_t bytes, uint8_t,
    uint64_t, uint32_t)
{
    const HcclangAivCopy copy = hcclang::Burst(dst, src, bursts, bytes);
    HcclangAivStore(HcclangAivHere(), &copy);
}
#endif

#endif
