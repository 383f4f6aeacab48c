// What kernel<<<blocks, ub, stream>>>(arguments) becomes.
#ifndef HCCLANG_ASC_LAUNCH_H
#define HCCLANG_ASC_LAUNCH_H

namespace hcclang {

// The second value between the brackets.
struct UbBytes {
    template <typename T>
    HCCLANG_INLINE UbBytes(T value)
    {
        if constexpr (!std::is_null_pointer_v<T>) {
            bytes = value;
        }
    }

    uint64_t bytes = 0;
};

struct LaunchConfig {
    const char *name;
    uint32_t blocks;
    uint64_t ubBytes;
    void *stream;

    // Launches a closure, which holds the kernel's arguments.
    template <typename Closure>
    HCCLANG_INLINE void Start(const Closure &closure) const
    {
        struct Arguments {
            Closure closure;
            uint64_t ubBytes;
        } arguments{closure, ubBytes};
        constexpr bool isAiv = std::is_void_v<decltype(closure())>;
        auto *entry = +[](void *copy) {
            if constexpr (isAiv) {
                HcclangAivCurrent()->dynamicUbBytes = static_cast<Arguments *>(copy)->ubBytes;
            }
            return static_cast<Arguments *>(copy)->closure();
        };
        HcclangStartKernel(name, reinterpret_cast<void (*)(void *)>(entry), isAiv ? __NPU_ARCH__ : 0, blocks, stream,
            &arguments, sizeof arguments);
    }
};

// A launch of one known function. Its arguments are converted as in a call.
template <typename Result, typename... Parameters>
struct FunctionLaunch : LaunchConfig {
    Result (*kernel)(Parameters...);

    HCCLANG_INLINE void operator()(Parameters... arguments) const
    {
        Start([kernel = kernel, arguments...] { return kernel(arguments...); });
    }
};

// An AICPU kernel that takes a pointer gets one to a copy of so many bytes.
template <typename Pointee>
struct FunctionLaunch<uint32_t, Pointee *> : LaunchConfig {
    uint32_t (*kernel)(Pointee *);

    HCCLANG_INLINE void operator()(const void *arguments, size_t bytes) const
    {
        HcclangStartKernel(name, reinterpret_cast<void (*)(void *)>(kernel), 0, blocks, stream, arguments, bytes);
    }
};

// A launch of an overloaded kernel or of a template, whose arguments choose the function.
template <typename Call>
struct DeducedLaunch : LaunchConfig {
    Call call;

    template <typename... Arguments>
    HCCLANG_INLINE void operator()(Arguments... arguments) const
    {
        Start([call = call, arguments...] { call(arguments...); });
    }
};

struct PickFunction {
    LaunchConfig launch;

    template <typename Result, typename... Parameters>
    HCCLANG_INLINE FunctionLaunch<Result, Parameters...> operator()(Result (*kernel)(Parameters...)) const
    {
        return {launch, kernel};
    }
};

// `offer` passes the kernel to a PickFunction, if it names one function. `call` calls it.
template <typename Offer, typename Call>
class Launcher {
public:
    HCCLANG_INLINE Launcher(const char *name, Offer offer, Call call) : name(name), offer(offer), call(call) {}

    HCCLANG_INLINE auto operator()(uint32_t blocks, UbBytes ub = 0, void *stream = nullptr) const
    {
        const LaunchConfig launch{name, blocks, ub.bytes, stream};
        if constexpr (std::is_invocable_v<Offer, PickFunction>) {
            return offer(PickFunction{launch});
        } else {
            return DeducedLaunch<Call>{launch, call};
        }
    }

    template <typename Grid, typename Threads, typename Ub, typename Stream>
    auto operator()(Grid, Threads, Ub, Stream) const
    {
        static_assert(!sizeof(Grid), "a launch of a grid of threads is not emulated; start them with asc_vf_call");
    }

private:
    const char *name;
    Offer offer;
    Call call;
};

} // namespace hcclang

#endif
