// The narrow floating-point types, and the built-in min and max.
#ifndef HCCLANG_ASC_SCALARS_H
#define HCCLANG_ASC_SCALARS_H

namespace hcclang {

template <typename To, typename From>
HCCLANG_INLINE To BitCast(From from)
{
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

// A 16-bit IEEE number. It converts to and from float, to the nearest even.
template <int exponentBits>
struct Float16 {
    uint16_t bits;

    Float16() = default;

    Float16(float value)
    {
        const uint32_t wide = BitCast<uint32_t>(value), magnitude = wide & 0x7FFFFFFF;
        const int lowest = 1 - BIAS, exponent = __builtin_ilogbf(value) < lowest ? lowest : __builtin_ilogbf(value);
        uint32_t narrow = magnitude > 0x7F800000 ? 0x7FFF : INFINITE;
        if (magnitude <= 0x7F800000 && exponent <= BIAS) {
            // A significand that rounds up to the next power of two carries into the exponent.
            const double significand = __builtin_ldexp(__builtin_fabs(value), FRACTION - exponent);
            narrow = ((exponent - lowest) << FRACTION) + static_cast<uint32_t>(__builtin_nearbyint(significand));
        }
        bits = static_cast<uint16_t>((wide >> 16 & 0x8000) | narrow);
    }

    operator float() const
    {
        const int field = (bits & INFINITE) >> FRACTION, fraction = bits & ((1 << FRACTION) - 1);
        float magnitude = fraction == 0 ? __builtin_inff() : __builtin_nanf("");
        if ((bits & INFINITE) != INFINITE) {
            const int significand = field == 0 ? 2 * fraction : fraction + (1 << FRACTION);
            magnitude = static_cast<float>(__builtin_ldexp(significand, field - BIAS - FRACTION));
        }
        return bits & 0x8000 ? -magnitude : magnitude;
    }

private:
    static constexpr int FRACTION = 15 - exponentBits, BIAS = (1 << (exponentBits - 1)) - 1;
    static constexpr int INFINITE = ((1 << exponentBits) - 1) << FRACTION;
};

// An 8-bit number, which the scalar unit can only move. `number` is its HcclDataType.
template <uint32_t number>
struct Float8 {
    uint8_t bits;
};

template <typename A, typename B>
using Common = decltype(std::declval<A>() + std::declval<B>());

} // namespace hcclang

using half = hcclang::Float16<5>;
using bfloat16_t = hcclang::Float16<8>;

#if __NPU_ARCH__ == 3510
using hifloat8_t = hcclang::Float8<14>;
using fp8_e4m3fn_t = hcclang::Float8<15>;
using fp8_e5m2_t = hcclang::Float8<16>;
using fp8_e8m0_t = hcclang::Float8<17>;
#endif

template <typename A, typename B>
constexpr hcclang::Common<A, B> min(A a, B b)
{
    return b < a ? +b : +a;
}

template <typename A, typename B>
constexpr hcclang::Common<A, B> max(A a, B b)
{
    return a < b ? +b : +a;
}

#endif
