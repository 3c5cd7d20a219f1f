// The mask as a shape. Its pixels give areas and intersections, and its bounds stand in for all else.
#pragma once

#include "../core.hpp"
#include "../shapes/bits.hpp"
#include "arena.hpp"
#include "block.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// A bit for each of 64 bytes, set unless the byte is 0.
BOXSIEVE_INLINE u64 bits_of(const std::uint8_t* bytes) {
    u64 bits = 0;
#if defined(__AVX512F__)
    const __m512i all = _mm512_loadu_si512(bytes);
    bits = _mm512_test_epi8_mask(all, all);
#elif defined(BOXSIEVE_X86_CALL)
    for (int at = 0; at < 64; at += kVectorBytes) {
        Vector<char> some;
        std::memcpy(&some, bytes + at, kVectorBytes);
        bits |= u64(u32(BOXSIEVE_X86_CALL(movemask_epi8)(Vector<long long>(some != 0)))) << at;
    }
#else
    constexpr u64 kLow = 0x7f7f7f7f7f7f7f7f;
    for (int i = 0; i < 8; ++i) {
        u64 eight;
        std::memcpy(&eight, bytes + 8 * i, 8);
        const u64 tops = (((eight & kLow) + kLow) | eight) & ~kLow;
        bits |= tops * 0x0002040810204081 >> 56 << 8 * i;  // moves each byte's top bit into the last byte
    }
#endif
    return bits;
}

// The bits of a line's last bytes, from `start` on.
inline u64 last_bits_of(const std::uint8_t* line, u32 start, u32 length) {
    if (length >= kStripWidth) return bits_of(line + length - kStripWidth) >> (start + kStripWidth - length);
    std::uint8_t padded[kStripWidth] = {};
    std::memcpy(padded, line, length);
    return bits_of(padded);
}

BOXSIEVE_INLINE bool is_blank(const std::uint8_t* line, u32 length) {
    if (length < kStripWidth) return false;
    Vector<u64> any{}, next;
    for (u32 at = 0; at + kVectorBytes < length; at += kVectorBytes)
        std::memcpy(&next, line + at, kVectorBytes), any |= next;
    std::memcpy(&next, line + length - kVectorBytes, kVectorBytes), any |= next;
#if defined(__AVX512F__)
    return !_mm512_test_epi64_mask(__m512i(any), __m512i(any));
#else
    for (int lane = 1; lane < kWidth<u64>; ++lane) any[0] |= any[lane];
    return !any[0];
#endif
}

// Reads each pixel once. `zeros(count)` gives the memory for the words.
template <class Zeros>
BitMask pack_pixels(const MaskSource& source, u64* scratch, Zeros&& zeros) {
    constexpr int kLinesAhead = 8;
    const u32 lines = source.by_columns ? source.width : source.height;
    const u32 length = source.by_columns ? source.height : source.width;
    const u32 whole = length / kStripWidth, strips = (length + kStripWidth - 1) / kStripWidth;
    u64* const crossed = std::fill_n(scratch, strips, 0) - strips;
    u64* words = scratch + strips;  // each line that has pixels: its number, then its strips
    u32 first_line = lines, end_line = 0, area = 0;
    for (u32 line = 0; line < lines; ++line) {
        const std::uint8_t* pixels = source.pixels + line * source.line_stride;
        if (line + kLinesAhead < lines)  // or memory would idle while a line is packed
            for (u32 at = 0; at < length; at += 64)
                __builtin_prefetch(pixels + kLinesAhead * source.line_stride + at);
        if (is_blank(pixels, length)) continue;
        const u32 before = area;
        for (u32 strip = 0; strip < strips; ++strip) {
            const u32 start = strip * kStripWidth;
            const u64 bits = strip < whole ? bits_of(pixels + start) : last_bits_of(pixels, start, length);
            words[1 + strip] = bits, crossed[strip] |= bits, area += __builtin_popcountll(bits);
        }
        if (area == before) continue;
        first_line = std::min(first_line, line), end_line = line + 1;
        words[0] = line, words += 1 + strips;
    }
    if (!area) return {};
    u32 low = 0, high = strips - 1;
    while (!crossed[low]) ++low;
    while (!crossed[high]) --high;
    const u32 first = low * kStripWidth + lowest_bit(crossed[low]);
    const u32 end = (high + 1) * kStripWidth - __builtin_clzll(crossed[high]);
    BitMask mask(source.by_columns ? MaskExtent{first_line, first, end_line, end, area}
                                   : MaskExtent{first, first_line, end, end_line, area},
                 source.by_columns);
    mask.words = zeros(mask.word_count());
    for (const u64* line = scratch + strips; line < words; line += 1 + strips)
        for (u32 strip = low; strip <= high; ++strip) *mask.at(strip, u32(line[0])) = line[1 + strip];
    return mask;
}

inline const BitMask* pack_masks(Arena& arena, const MaskSource* sources, u32 count) {
    constexpr u64 kMostWords = u64{1} << 29;  // a few runs can stand for gigabytes
    check_alike(sources, count);
    BitMask* masks = arena.take<BitMask>(count);
    u64 *scratch = nullptr, taken = 0;
    const auto zeros = [&](std::size_t words) {
        if ((taken += words) > kMostWords)
            throw std::invalid_argument("the bounds of one picture's masks may hold 2^35 pixels in all");
        return arena.zeros<u64>(words);
    };
    for (u32 row = 0; row < count; ++row) {
        arena.spend(16 * kQueryCost);
        const MaskSource& source = sources[row];
        if (source.pixels && !scratch) {
            const auto [length, lines] = source.by_columns ? std::pair(source.height, source.width)
                                                           : std::pair(source.width, source.height);
            scratch = arena.take<u64>((std::size_t{lines} + 1) * (length / kStripWidth + 2));
        }
        masks[row] = source.pixels ? pack_pixels(source, scratch, zeros) : pack_runs(source, zeros);
    }
    return masks;
}

template <class T>
struct MaskBlock;

template <class T>
struct MaskShape : Box<T> {
    const BitMask* bits;

    using Packed = MaskBlock<T>;
    using Offsets = std::array<double, 0>;  // masks aren't averaged or moved
    using Wide = MaskShape<double>;
    static constexpr Geometry kGeometry = Geometry::mask;
    static constexpr T kDeepestInset = 0;

    static MaskShape of(const BitMask* bits) {
        const MaskExtent& e = bits->extent;
        return {{T(e.x1), T(e.y1), T(e.x2), T(e.y2)}, bits};
    }
    static const MaskShape* read(Arena& arena, const Picture<T>& picture) {
        const BitMask* masks = pack_masks(arena, picture.masks, picture.count);
        MaskShape* shapes = arena.take<MaskShape>(picture.count);
        for (u32 row = 0; row < picture.count; ++row) shapes[row] = of(masks + row);
        return shapes;
    }
    Wide widened() const { return Wide::of(bits); }

    T area() const { return T(bits->extent.area); }
    Offsets offsets_from(const MaskShape&) const { return {}; }
    MaskShape moved(Offsets) const { return *this; }
};

template <class T>
struct MaskBlock : Block<T> {
    const BitMask* bits[kLanes];

    static MaskBlock filled_with(const MaskShape<T>& mask) {
        MaskBlock block{{mask.x1, mask.y1, mask.x2, mask.y2, mask.area()}, {}};
        std::fill_n(block.bits, kLanes, mask.bits);
        return block;
    }
    MaskShape<T> box(u32 lane) const { return {Block<T>::box(lane), bits[lane]}; }
    template <class PlaceOf>
    void load(PlaceOf place_of) {
        Block<T>::load(place_of);
        for (u32 lane = 0; lane < kLanes; ++lane)
            bits[lane] = place_of(lane)->bits, this->area[lane] = place_of(lane)->area();
    }
    void find_areas() {}
};

template <class T>
__attribute__((noinline)) Pack<T> intersection(const MaskBlock<T>& a, const MaskBlock<T>& b, Lanes lanes,
                                               T floor) {
    Pack<T> shared = T(0);
    each_bit(lanes & may_pass_by_bounds<T>(a, b, floor),
             [&](u32 lane) { shared[lane] = T(shared_pixels(*a.bits[lane], *b.bits[lane])); });
    return shared;
}

}  // namespace boxsieve::BOXSIEVE_ISA
