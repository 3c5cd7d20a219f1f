// Sixteen numbers as one value, on whatever vector registers this build has.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __SSE2__
// GCC 12 warns of the vectors that its own intrinsics leave undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define BOXSIEVE_INLINE inline __attribute__((always_inline))
#define BOXSIEVE_EACH_PART(T) _Pragma("GCC unroll 8") for (int i = 0; i < kParts<T>; ++i)

#if defined(__AVX512F__)
#define BOXSIEVE_VECTOR_BYTES 64
#define BOXSIEVE_X86_CALL(name) _mm512_##name
#elif defined(__AVX2__)
#define BOXSIEVE_VECTOR_BYTES 32
#define BOXSIEVE_X86_CALL(name) _mm256_##name
#elif defined(__SSE2__)
#define BOXSIEVE_VECTOR_BYTES 16
#define BOXSIEVE_X86_CALL(name) _mm_##name
#else
#define BOXSIEVE_VECTOR_BYTES 16
#endif

namespace boxsieve::BOXSIEVE_ISA {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using Lanes = u32;  // one bit for each of a pack's numbers

constexpr u32 kLanes = 16;
constexpr Lanes kAllLanes = 0xffff;
constexpr int kVectorBytes = BOXSIEVE_VECTOR_BYTES;
template <class T>
constexpr int kWidth = kVectorBytes / sizeof(T);
template <class T>
constexpr int kParts = kLanes / kWidth<T>;
template <class T>
constexpr bool kIsFloat = std::is_same_v<T, float>;
template <class T>
using SameSizeInt = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <class T>
struct VectorOf {
    typedef T type __attribute__((vector_size(BOXSIEVE_VECTOR_BYTES), may_alias));
};
template <class T>
using Vector = typename VectorOf<T>::type;

constexpr u32 packs_for(u32 count) { return (count + kLanes - 1) / kLanes; }
constexpr Lanes first_lanes(u32 count) { return count >= kLanes ? kAllLanes : (1u << count) - 1; }
BOXSIEVE_INLINE u32 lowest_bit(u64 bits) { return __builtin_ctzll(bits); }

template <class Visit>
BOXSIEVE_INLINE void each_bit(u64 bits, Visit&& visit) {
    for (; bits; bits &= bits - 1) visit(lowest_bit(bits));
}

template <class T, class = std::make_index_sequence<kWidth<T>>>
struct Shuffle;

template <class T, std::size_t... Lane>
struct Shuffle<T, std::index_sequence<Lane...>> {
    using Indices = Vector<SameSizeInt<T>>;

    template <int... From>
    static BOXSIEVE_INLINE Vector<T> pick(Vector<T> a, Vector<T> b) {
#ifdef __clang__
        return __builtin_shufflevector(a, b, From...);
#else
        return __builtin_shuffle(a, b, Indices{From...});
#endif
    }
    // Lane i takes lane i ^ Bits.
    template <int Bits>
    static BOXSIEVE_INLINE Vector<T> swap(Vector<T> v) {
        return pick<(Lane ^ Bits)...>(v, v);
    }
    // Lanes whose number has Bit come from b, the others from a.
    template <int Bit>
    static BOXSIEVE_INLINE Vector<T> blend(Vector<T> a, Vector<T> b) {
        return pick<(Lane & Bit ? Lane + kWidth<T> : Lane)...>(a, b);
    }
    static BOXSIEVE_INLINE Vector<T> splat(T value) { return Vector<T>{((void)Lane, value)...}; }
    static BOXSIEVE_INLINE Indices lane_bits() { return Indices{(1 << Lane)...}; }
    static BOXSIEVE_INLINE Vector<T> lane_numbers() { return Vector<T>{T(Lane)...}; }
};

template <class T>
BOXSIEVE_INLINE Vector<T> vector_min(Vector<T> a, Vector<T> b) {
#ifdef BOXSIEVE_X86_CALL
    if constexpr (kIsFloat<T>) return BOXSIEVE_X86_CALL(min_ps)(a, b);
    if constexpr (std::is_same_v<T, double>) return BOXSIEVE_X86_CALL(min_pd)(a, b);
#endif
    return a < b ? a : b;
}

template <class T>
BOXSIEVE_INLINE Vector<T> vector_max(Vector<T> a, Vector<T> b) {
#ifdef BOXSIEVE_X86_CALL
    if constexpr (kIsFloat<T>) return BOXSIEVE_X86_CALL(max_ps)(a, b);
    if constexpr (std::is_same_v<T, double>) return BOXSIEVE_X86_CALL(max_pd)(a, b);
#endif
    return a > b ? a : b;
}

template <class T>
BOXSIEVE_INLINE Vector<T> vector_abs(Vector<T> a) {
    using Bits = Vector<SameSizeInt<T>>;
    return (Vector<T>)((Bits)a & ~(Bits)Shuffle<T>::splat(T(-0.0)));
}

// The outcome of comparing two packs.
template <class T>
struct Mask {
#ifdef __AVX512F__
    std::uint16_t bits;

    static BOXSIEVE_INLINE Mask of(Lanes lanes) { return {std::uint16_t(lanes)}; }
    BOXSIEVE_INLINE Lanes lanes() const {
        // GCC 12 may spill a mask register as 16 bits and reload it as 64. Passing the bits through a
        // general register keeps the widening explicit.
        std::uint16_t narrow = bits;
        __asm__("" : "+r"(narrow));
        return narrow;
    }
    BOXSIEVE_INLINE Mask operator&(Mask other) const { return {_kand_mask16(bits, other.bits)}; }
#else
    using Part = Vector<SameSizeInt<T>>;
    Part part[kParts<T>];

    static BOXSIEVE_INLINE Mask of(Lanes lanes) {
        Mask mask;
        BOXSIEVE_EACH_PART(T) {
            const Part bits = Shuffle<T>::lane_bits() << (i * kWidth<T>);
            mask.part[i] = (Part)((bits & SameSizeInt<T>(lanes)) == bits);
        }
        return mask;
    }
    BOXSIEVE_INLINE Lanes lanes() const {
        Lanes lanes = 0;
#ifdef BOXSIEVE_X86_CALL
        BOXSIEVE_EACH_PART(T) {
            const Vector<T> signs = (Vector<T>)part[i];
            if constexpr (kIsFloat<T>) lanes |= BOXSIEVE_X86_CALL(movemask_ps)(signs) << (i * kWidth<T>);
            else lanes |= BOXSIEVE_X86_CALL(movemask_pd)(signs) << (i * kWidth<T>);
        }
#else
        // Without an instruction that gathers signs, the parts are merged first and summed across once.
        Part bits{};
        BOXSIEVE_EACH_PART(T) bits |= part[i] & (Shuffle<T>::lane_bits() << (i * kWidth<T>));
#ifdef __aarch64__
        lanes = vaddvq_u32((uint32x4_t)bits);
#else
        for (int lane = 0; lane < kWidth<T>; ++lane) lanes += bits[lane];
#endif
#endif
        return lanes;
    }
    BOXSIEVE_INLINE Mask operator&(Mask other) const {
        BOXSIEVE_EACH_PART(T) other.part[i] &= part[i];
        return other;
    }
#endif
};

// One part of a pack, for a formula so long that a whole pack's terms would spill to memory.
template <class T>
struct Register {
    using Outcome = decltype(Vector<T>{} > Vector<T>{});
    Vector<T> all;

    Register() = default;
    BOXSIEVE_INLINE Register(Vector<T> values) : all(values) {}
    BOXSIEVE_INLINE Register(T value) : all(Shuffle<T>::splat(value)) {}

    friend BOXSIEVE_INLINE Register operator+(Register a, Register b) { return a.all + b.all; }
    friend BOXSIEVE_INLINE Register operator-(Register a, Register b) { return a.all - b.all; }
    friend BOXSIEVE_INLINE Register operator*(Register a, Register b) { return a.all * b.all; }
    friend BOXSIEVE_INLINE Register operator/(Register a, Register b) { return a.all / b.all; }
    friend BOXSIEVE_INLINE Register min(Register a, Register b) { return vector_min<T>(a.all, b.all); }
    friend BOXSIEVE_INLINE Register max(Register a, Register b) { return vector_max<T>(a.all, b.all); }
    friend BOXSIEVE_INLINE Register abs(Register a) { return vector_abs<T>(a.all); }
    friend BOXSIEVE_INLINE Outcome operator>(Register a, Register b) { return a.all > b.all; }
    friend BOXSIEVE_INLINE Outcome operator==(Register a, Register b) { return a.all == b.all; }
    friend BOXSIEVE_INLINE Register where(Outcome holds, Register yes, Register no) {
        return holds ? yes.all : no.all;
    }
};

template <class T>
struct Pack {
    Vector<T> part[kParts<T>];

    Pack() = default;
    BOXSIEVE_INLINE Pack(T value) {
        BOXSIEVE_EACH_PART(T) part[i] = Shuffle<T>::splat(value);
    }

    static BOXSIEVE_INLINE Pack load(const T* from) {
        Pack pack;
        BOXSIEVE_EACH_PART(T) std::memcpy(&pack.part[i], from + i * kWidth<T>, kVectorBytes);
        return pack;
    }
    BOXSIEVE_INLINE void store(T* to) const {
        BOXSIEVE_EACH_PART(T) std::memcpy(to + i * kWidth<T>, &part[i], kVectorBytes);
    }
    BOXSIEVE_INLINE T& operator[](u32 lane) { return reinterpret_cast<T*>(part)[lane]; }
    BOXSIEVE_INLINE T operator[](u32 lane) const { return reinterpret_cast<const T*>(part)[lane]; }

#define BOXSIEVE_LANEWISE(name, expression)            \
    friend BOXSIEVE_INLINE Pack name(Pack a, Pack b) { \
        BOXSIEVE_EACH_PART(T) a.part[i] = expression;  \
        return a;                                      \
    }
    BOXSIEVE_LANEWISE(operator+, a.part[i] + b.part[i])
    BOXSIEVE_LANEWISE(operator-, a.part[i] - b.part[i])
    BOXSIEVE_LANEWISE(operator*, a.part[i] * b.part[i])
    BOXSIEVE_LANEWISE(operator/, a.part[i] / b.part[i])
    BOXSIEVE_LANEWISE(min, vector_min<T>(a.part[i], b.part[i]))
    BOXSIEVE_LANEWISE(max, vector_max<T>(a.part[i], b.part[i]))
    friend BOXSIEVE_INLINE Pack abs(Pack a) {
        BOXSIEVE_EACH_PART(T) a.part[i] = vector_abs<T>(a.part[i]);
        return a;
    }

#ifdef __AVX512F__
#define BOXSIEVE_COMPARISON(op, predicate)                                                       \
    friend BOXSIEVE_INLINE Mask<T> operator op(Pack a, Pack b) {                                 \
        if constexpr (kIsFloat<T>) return {_mm512_cmp_ps_mask(a.part[0], b.part[0], predicate)}; \
        else                                                                                     \
            return {_mm512_kunpackb(_mm512_cmp_pd_mask(a.part[1], b.part[1], predicate),         \
                                    _mm512_cmp_pd_mask(a.part[0], b.part[0], predicate))};       \
    }
#else
#define BOXSIEVE_COMPARISON(op, predicate)                                                     \
    friend BOXSIEVE_INLINE Mask<T> operator op(Pack a, Pack b) {                               \
        Mask<T> mask;                                                                          \
        BOXSIEVE_EACH_PART(T) mask.part[i] = (typename Mask<T>::Part)(a.part[i] op b.part[i]); \
        return mask;                                                                           \
    }
#endif
    BOXSIEVE_COMPARISON(>, _CMP_GT_OQ)
    BOXSIEVE_COMPARISON(>=, _CMP_GE_OQ)
    BOXSIEVE_COMPARISON(<=, _CMP_LE_OQ)
    BOXSIEVE_COMPARISON(==, _CMP_EQ_OQ)

    friend BOXSIEVE_INLINE Pack where(Mask<T> mask, Pack yes, Pack no) {
        BOXSIEVE_EACH_PART(T) {
#ifdef __AVX512F__
            if constexpr (kIsFloat<T>) no.part[i] = _mm512_mask_mov_ps(no.part[i], mask.bits, yes.part[i]);
            else no.part[i] = _mm512_mask_mov_pd(no.part[i], mask.bits >> (8 * i), yes.part[i]);
#else
            using Bits = typename Mask<T>::Part;
            no.part[i] = (Vector<T>)((mask.part[i] & (Bits)yes.part[i]) | (~mask.part[i] & (Bits)no.part[i]));
#endif
        }
        return no;
    }

    BOXSIEVE_INLINE T largest() const { return reduce<true>(); }
    BOXSIEVE_INLINE T smallest() const { return reduce<false>(); }
    // Adds the upper half to the lower until one lane is left, so that every build rounds alike.
    BOXSIEVE_INLINE T total() const {
        Pack sums = *this;
        for (int half = kParts<T> / 2; half; half /= 2)
            for (int i = 0; i < half; ++i) sums.part[i] += sums.part[i + half];
        return add_lanes<kWidth<T> / 2>(sums.part[0]);
    }

private:
    template <bool Largest>
    static BOXSIEVE_INLINE Vector<T> either(Vector<T> a, Vector<T> b) {
        return Largest ? vector_max<T>(a, b) : vector_min<T>(a, b);
    }
    template <int Bit>
    static BOXSIEVE_INLINE T add_lanes(Vector<T> v) {
        if constexpr (Bit == 0) return v[0];
        else return add_lanes<Bit / 2>(v + Shuffle<T>::template swap<Bit>(v));
    }
    template <bool Largest, int Bit>
    static BOXSIEVE_INLINE T fold(Vector<T> v) {
        if constexpr (Bit == 0) return v[0];
        else return fold<Largest, Bit / 2>(either<Largest>(v, Shuffle<T>::template swap<Bit>(v)));
    }
    template <bool Largest>
    BOXSIEVE_INLINE T reduce() const {
        Vector<T> all = part[0];
        BOXSIEVE_EACH_PART(T)
            if (i) all = either<Largest>(all, part[i]);
        return fold<Largest, kWidth<T> / 2>(all);
    }
};

}  // namespace boxsieve::BOXSIEVE_ISA
