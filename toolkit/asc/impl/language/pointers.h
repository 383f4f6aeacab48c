// Shows the machine each access through a plain pointer. GCC's address sanitizer makes these calls.
#ifndef HCCLANG_ASC_POINTERS_H
#define HCCLANG_ASC_POINTERS_H

#ifdef HCCLANG_MIXED_SOURCE
namespace hcclang {
// The host's code makes these calls too. A kernel's prologue sets this.
__attribute__((visibility("hidden"))) inline thread_local bool isKernelThread = false;
} // namespace hcclang
#define HCCLANG_ACCESS(bytes, isStore) \
    if (hcclang::isKernelThread) HcclangAivRawAccess(HCCLANG_CALLER, address, bytes, isStore)
#else
#define HCCLANG_ACCESS(bytes, isStore) HcclangAivRawAccess(HCCLANG_CALLER, address, bytes, isStore)
#endif

#define HCCLANG_HOOK extern "C" __attribute__((weak, noipa, visibility("hidden"), no_sanitize_address)) void
#define HCCLANG_CALLER HcclangAivSite{__builtin_return_address(0), *static_cast<void **>(__builtin_frame_address(0))}
#define HCCLANG_HOOKS(suffix, bytes, ...)                      \
    HCCLANG_HOOK __asan_load##suffix##_noabort(__VA_ARGS__)    \
    {                                                          \
        HCCLANG_ACCESS(bytes, 0);                              \
    }                                                          \
    HCCLANG_HOOK __asan_store##suffix##_noabort(__VA_ARGS__)   \
    {                                                          \
        HCCLANG_ACCESS(bytes, 1);                              \
    }

HCCLANG_HOOKS(1, 1, void *address)
HCCLANG_HOOKS(2, 2, void *address)
HCCLANG_HOOKS(4, 4, void *address)
HCCLANG_HOOKS(8, 8, void *address)
HCCLANG_HOOKS(16, 16, void *address)
HCCLANG_HOOKS(N, bytes, void *address, long bytes)

HCCLANG_HOOK __asan_handle_no_return() {}
HCCLANG_HOOK __asan_before_dynamic_init(const void *) {}
HCCLANG_HOOK __asan_after_dynamic_init() {}

#undef HCCLANG_HOOKS
#undef HCCLANG_ACCESS
#undef HCCLANG_CALLER
#undef HCCLANG_HOOK

#endif
