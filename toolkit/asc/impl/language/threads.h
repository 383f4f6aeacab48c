// SIMT functions. Their threads run one after another, each to its end.
#ifndef HCCLANG_ASC_THREADS_H
#define HCCLANG_ASC_THREADS_H

#if __NPU_ARCH__ == 3510
struct dim3 {
    uint32_t x, y, z;

    constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
};

namespace hcclang {

struct SimtThread {
    dim3 threadIdx, blockIdx, blockDim, gridDim;
};

template <dim3 SimtThread::*member>
struct BuiltInDimensions {};

template <dim3 SimtThread::*member>
HCCLANG_INLINE dim3 Dimensions(const BuiltInDimensions<member> &)
{
    const auto *thread = static_cast<const SimtThread *>(HcclangAivCurrent()->simt);
    Require(thread != nullptr, "reads an index or a count of threads outside a SIMT function");
    return thread->*member;
}

} // namespace hcclang

inline constexpr hcclang::BuiltInDimensions<&hcclang::SimtThread::threadIdx> threadIdx;
inline constexpr hcclang::BuiltInDimensions<&hcclang::SimtThread::blockIdx> blockIdx;
inline constexpr hcclang::BuiltInDimensions<&hcclang::SimtThread::blockDim> blockDim;
inline constexpr hcclang::BuiltInDimensions<&hcclang::SimtThread::gridDim> gridDim;

// The function belongs to pipe V. The machine counts its accesses as those of S, so the two keep step.
template <auto function, typename... Arguments>
HCCLANG_INLINE void asc_vf_call(dim3 threads, Arguments &&...arguments)
{
    const double count = double(threads.x) * threads.y * threads.z;
    hcclang::Require(count >= 1 && count <= 2048, "starts a SIMT function with no threads, or with more than 2,048");
    hcclang::SimtThread thread{{}, dim3(get_block_idx(), 0, 0), threads, dim3(get_block_num())};
    HcclangAivFollow(HcclangAivHere(), PIPE_V, PIPE_S);
    HcclangAivCurrent()->simt = &thread;
    for (uint32_t index = 0; index < count; index++) {
        thread.threadIdx = dim3(index % threads.x, index / threads.x % threads.y, index / threads.x / threads.y);
        function(arguments...);
    }
    HcclangAivCurrent()->simt = nullptr;
    HcclangAivFollow(HcclangAivHere(), PIPE_S, PIPE_V);
}
#endif

namespace hcclang {

// The stand-in writes Dimensions(blockDim).x for blockDim.x, though that may be the user's own variable.
template <typename T>
constexpr T &Dimensions(T &own)
{
    return own;
}

} // namespace hcclang

#endif
