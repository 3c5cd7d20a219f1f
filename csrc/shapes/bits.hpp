// A mask as packed bits, within its bounds only.
#pragma once

#include "runs.hpp"

namespace boxsieve {

constexpr std::uint32_t kStripWidth = 64;

// The lines of its source are cut into strips of one word, at the same places for all masks of a
// picture, so two masks meet without shifts. A strip's words lie together, line after line.
struct BitMask {
    MaskExtent extent;
    std::uint32_t first_line = 0, end_line = 0, first_strip = 0, end_strip = 0;
    bool by_columns = true;
    std::uint64_t* words = nullptr;

    BitMask() = default;
    BitMask(MaskExtent extent, bool by_columns)
        : extent(extent),
          first_line(by_columns ? extent.x1 : extent.y1),
          end_line(by_columns ? extent.x2 : extent.y2),
          first_strip((by_columns ? extent.y1 : extent.x1) / kStripWidth),
          end_strip(((by_columns ? extent.y2 : extent.x2) + kStripWidth - 1) / kStripWidth),
          by_columns(by_columns) {}

    std::size_t word_count() const { return std::size_t{end_line - first_line} * (end_strip - first_strip); }
    std::uint64_t* at(std::uint32_t strip, std::uint32_t line) const {
        return words + std::size_t{strip - first_strip} * (end_line - first_line) + (line - first_line);
    }
    // For a pixel within its bounds.
    bool has(std::uint32_t x, std::uint32_t y) const {
        const std::uint32_t along = by_columns ? y : x;
        return *at(along / kStripWidth, by_columns ? x : y) >> along % kStripWidth & 1;
    }
    // For a part within its bounds. The area is left as it was.
    void add(const BitMask& part) {
        for (std::uint32_t strip = part.first_strip; strip < part.end_strip; ++strip)
            for (std::uint32_t line = part.first_line; line < part.end_line; ++line)
                *at(strip, line) |= *part.at(strip, line);
    }
};

// `zeros(count)` gives the memory for the words.
template <class Zeros>
BitMask pack_runs(const MaskSource& source, Zeros&& zeros) {
    BitMask mask(measure_runs(source), true);
    mask.words = zeros(mask.word_count());
    each_stretch(source, [mask](std::uint32_t x, std::uint32_t y1, std::uint32_t y2) {
        constexpr std::uint64_t kAll = ~std::uint64_t{0};
        const std::uint32_t last = (y2 - 1) / kStripWidth;
        std::uint64_t bits = kAll << y1 % kStripWidth;
        for (std::uint32_t strip = y1 / kStripWidth; strip < last; ++strip, bits = kAll)
            *mask.at(strip, x) |= bits;
        *mask.at(last, x) |= bits & kAll >> -y2 % kStripWidth;
    });
    return mask;
}

// For masks whose lines run the same way. Static, so that each instruction set counts bits its own way.
static inline std::uint32_t shared_pixels(const BitMask& a, const BitMask& b) {
    const std::uint32_t first = std::max(a.first_line, b.first_line), end = std::min(a.end_line, b.end_line);
    if (first >= end) return 0;
    std::uint64_t shared = 0;
    const std::uint32_t end_strip = std::min(a.end_strip, b.end_strip);
    for (std::uint32_t strip = std::max(a.first_strip, b.first_strip); strip < end_strip; ++strip) {
        const std::uint64_t *ours = a.at(strip, first), *theirs = b.at(strip, first);
#pragma GCC unroll 4
        for (std::size_t line = 0; line < end - first; ++line)
            shared += __builtin_popcountll(ours[line] & theirs[line]);
    }
    return std::uint32_t(shared);
}

// For a window within its bounds.
static inline std::uint32_t pixels_within(const BitMask& mask, MaskExtent window) {
    constexpr std::uint64_t kAll = ~std::uint64_t{0};
    const BitMask part(window, mask.by_columns);
    const std::uint32_t first = mask.by_columns ? window.y1 : window.x1,
                        end = mask.by_columns ? window.y2 : window.x2;
    std::uint32_t pixels = 0;
    for (std::uint32_t strip = part.first_strip; strip < part.end_strip; ++strip) {
        const std::uint64_t inside = (strip == part.first_strip ? kAll << first % kStripWidth : kAll) &
                                     (strip + 1 == part.end_strip ? kAll >> -end % kStripWidth : kAll);
        for (std::uint32_t line = part.first_line; line < part.end_line; ++line)
            pixels += __builtin_popcountll(*mask.at(strip, line) & inside);
    }
    return pixels;
}

// In a picture of this size.
inline Runs runs_of(const BitMask& mask, const MaskSource& size) {
    std::vector<std::uint32_t> borders;
    const auto word = [&](std::uint32_t strip, std::uint32_t line) {
        const bool inside = strip >= mask.first_strip && strip < mask.end_strip && line >= mask.first_line &&
                            line < mask.end_line;
        return inside ? *mask.at(strip, line) : 0;
    };
    for (std::uint32_t line = mask.first_line; line <= mask.end_line; ++line)
        for (std::uint32_t strip = mask.first_strip; strip <= mask.end_strip; ++strip) {
            const std::uint64_t own = word(strip, line);
            const std::uint64_t above = mask.by_columns
                                            ? own << 1 | word(strip - 1, line) >> (kStripWidth - 1)
                                            : word(strip, line - 1);
            for (std::uint64_t changes = own ^ above; changes; changes &= changes - 1) {
                const std::uint32_t along = strip * kStripWidth + __builtin_ctzll(changes);
                borders.push_back(mask.by_columns ? line * size.height + along : along * size.height + line);
            }
        }
    std::vector<Span> spans;
    append_spans_between(borders, spans);
    Runs runs;
    append_runs(spans, size.height * size.width, runs);
    return runs;
}

}  // namespace boxsieve
