// Finds the anchors that may have a class above the threshold, without converting a number.
//
// Read as unsigned integers, the stored values that are sound and too low to pass form one range, in
// every type. So a subtraction and a maximum find both the candidates and whatever is no score at all.
#pragma once

#include <optional>

#include "head_numbers.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// An anchor's flags have a bit for each group of classes to look at. Groups 16 apart share a bit.
using GroupFlags = std::uint16_t;
constexpr GroupFlags kAllGroups = 0xffff;
constexpr std::size_t kGroupSize = 8;  // memory is read as this many straight streams

constexpr GroupFlags flag_of_group(std::size_t first_class) {
    return GroupFlags(1 << (first_class / kGroupSize % 16));
}

struct QuietRange {
    u64 first, last;
    std::size_t bytes;
};

template <class Integer>
std::optional<QuietRange> quiet_integers(const Channels& classes, double cut) {
    using Limits = std::numeric_limits<Integer>;
    const double last = std::min(std::floor(cut / classes.scale + classes.zero_point), double(Limits::max()));
    if (!(last >= Limits::min())) return {};
    return QuietRange{u64(std::int64_t(Limits::min())), u64(std::int64_t(last)), sizeof(Integer)};
}

// It errs on the side of looking, so that no rounding here can change a result.
inline std::optional<QuietRange> quiet_range(const Channels& classes, Activation activation,
                                             double threshold) {
    const bool logits = activation == Activation::sigmoid;
    if (activation == Activation::softmax || (logits ? !(threshold > 1e-30) : threshold < 0)) return {};
    const double most = std::min(threshold, 1.0) * 0.999;
    const double cut = logits ? std::min(std::log(most / (1 - most)), 0.0) : most;
    const auto floats = [&](u64 magnitude, u64 infinity, std::size_t bytes) {
        const u64 sign = u64{1} << (8 * bytes - 1);
        return logits ? QuietRange{sign + magnitude + 1, sign + infinity, bytes}
                      : QuietRange{0, magnitude, bytes};
    };
    const double size = std::abs(cut);
    const u32 single = same_bits<u32>(float(size));
    switch (classes.number) {
        case Number::float32: return floats(single, 0x7f800000, 4);
        case Number::float64: return floats(same_bits<u64>(size), u64{0x7ff} << 52, 8);
        case Number::float16:
            return floats(size < 0x1p-14 ? u64(size * 0x1p24) : (single - kHalfBias) >> kHalfShift, 0x7c00,
                          2);
        case Number::int8: return quiet_integers<std::int8_t>(classes, cut);
        case Number::uint8: return quiet_integers<std::uint8_t>(classes, cut);
        case Number::int16: return quiet_integers<std::int16_t>(classes, cut);
        case Number::uint16: return quiet_integers<std::uint16_t>(classes, cut);
        default: return {};
    }
}

// `Stride` is a constant for contiguous numbers, and the loops then vectorise.
template <class Bits, class Stride>
void screen_columns(const Channels& classes, std::size_t anchors, Stride stride, Bits first, Bits span,
                    GroupFlags* __restrict flags) {
    for (std::size_t group = 0; group < classes.count; group += kGroupSize) {
        const char* streams[kGroupSize];
        for (std::size_t i = 0; i < kGroupSize; ++i)
            streams[i] = classes.at(0, std::min(group + i, classes.count - 1));
        const GroupFlags flag = flag_of_group(group);
        for (std::ptrdiff_t anchor = 0; anchor < std::ptrdiff_t(anchors); ++anchor) {
            Bits most = 0;
            for (const char* stream : streams)
                most = std::max(most, Bits(stored_at<Bits>(stream + anchor * stride) - first));
            flags[anchor] |= most > span ? flag : 0;
        }
    }
}

// Whether any of a row's `bytes` is loud. Its last vector overlaps the one before, so no load is partial.
template <class Bits, int Bytes>
BOXSIEVE_INLINE bool is_loud(const char* row, std::size_t bytes, Bits first, Bits span) {
    typedef Bits Numbers __attribute__((vector_size(Bytes)));
    Numbers most = stored_at<Numbers>(row + bytes - Bytes) - first;
    for (std::size_t at = 0; at + Bytes < bytes; at += Bytes) {
        const Numbers next = stored_at<Numbers>(row + at) - first;
        most = most > next ? most : next;
    }
    const auto loud = most > span;
#ifdef __AVX512F__
    if constexpr (Bytes == 64) return _mm512_test_epi64_mask((__m512i)loud, (__m512i)loud);
#endif
    u64 any = 0;
    for (const u64 word : same_bits<std::array<u64, Bytes / 8>>(loud)) any |= word;
    return any;
}

template <class Bits>
void screen(const Channels& classes, std::size_t anchors, QuietRange quiet, GroupFlags* flags) {
    constexpr std::ptrdiff_t kSize = sizeof(Bits);
    const Bits first = Bits(quiet.first), span = Bits(quiet.last - quiet.first);
    const std::size_t bytes = classes.count * kSize;
    const auto each_row = [&](auto test) {
        for (std::size_t anchor = 0; anchor < anchors; ++anchor)
            flags[anchor] = test(classes.at(anchor), bytes, first, span) ? kAllGroups : 0;
    };
    if (classes.anchor_stride == kSize)
        screen_columns(classes, anchors, std::integral_constant<std::ptrdiff_t, kSize>(), first, span, flags);
    else if (classes.channel_stride == kSize && bytes >= kVectorBytes)
        each_row([](auto... row) { return is_loud<Bits, kVectorBytes>(row...); });
    else if (classes.channel_stride == kSize && bytes >= 16)
        each_row([](auto... row) { return is_loud<Bits, 16>(row...); });
    else screen_columns(classes, anchors, classes.anchor_stride, first, span, flags);
}

// The flags are all 0 before.
inline void screen_classes(const Head& head, GroupFlags* flags) {
    const Channels& classes = head.parts[Content::classes];
    const std::size_t anchors = head.parts.anchors;
    const auto quiet = quiet_range(classes, head.layout->activation, head.score_threshold);
    if (!quiet) std::fill_n(flags, anchors, kAllGroups);
    else if (quiet->bytes == 1) screen<std::uint8_t>(classes, anchors, *quiet, flags);
    else if (quiet->bytes == 2) screen<std::uint16_t>(classes, anchors, *quiet, flags);
    else if (quiet->bytes == 4) screen<u32>(classes, anchors, *quiet, flags);
    else screen<u64>(classes, anchors, *quiet, flags);
}

}  // namespace boxsieve::BOXSIEVE_ISA
