// The table by which the toolkit finds an object's kernels, and calls them.
#ifndef HCCLANG_ASC_ENTRY_H
#define HCCLANG_ASC_ENTRY_H

#include <utility>

namespace hcclang {

struct KernelEntry {
    const char *name;
    // Takes the kernel's parameters as one naturally aligned struct.
    void (*call)(const char *arguments);
    // That struct's size, without the padding at its end.
    uint32_t argumentBytes;
    // As __NPU_ARCH__.
    uint32_t architecture;
};

template <typename Function>
struct Signature;

template <typename... Parameters>
struct Signature<void (*)(Parameters...)> {
    // Where a parameter starts. Past the last, where that one ends.
    static constexpr size_t Offset(size_t index)
    {
        const size_t sizes[] = {sizeof(Parameters)..., 0}, alignments[] = {alignof(Parameters)..., 1};
        size_t offset = 0;
        for (size_t next = 1; next <= index; next++) {
            offset = (offset + sizes[next - 1] + alignments[next] - 1) / alignments[next] * alignments[next];
        }
        return offset;
    }

    template <auto kernel, size_t... indices>
    __attribute__((no_sanitize_address)) static void Call([[maybe_unused]] const char *arguments)
    {
        kernel(*reinterpret_cast<const Parameters *>(
            arguments + std::integral_constant<size_t, Offset(indices)>::value)...);
    }

    template <auto kernel, size_t... indices>
    static constexpr KernelEntry Describe(const char *name, std::index_sequence<indices...>)
    {
        return {name, Call<kernel, indices...>, Offset(sizeof...(indices)), __NPU_ARCH__};
    }

    using Indices = std::index_sequence_for<Parameters...>;
};

template <auto kernel>
constexpr KernelEntry Describe(const char *name)
{
    using Own = Signature<decltype(kernel)>;
    return Own::template Describe<kernel>(name, typename Own::Indices());
}

} // namespace hcclang

extern "C" {

// The linker defines these at the ends of the section that holds the entries.
extern __attribute__((weak, visibility("hidden"))) hcclang::KernelEntry __start_hcclang_kernels[],
    __stop_hcclang_kernels[];

// Null after the last.
__attribute__((weak, visibility("default"), no_sanitize_address))
const hcclang::KernelEntry *HcclangKernelEntry(size_t index)
{
    return __start_hcclang_kernels + index < __stop_hcclang_kernels ? __start_hcclang_kernels + index : nullptr;
}

} // extern "C"

#endif
