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
    std::uint64_t* words = nullptr;

    BitMask() = default;
    BitMask(MaskExtent extent, bool by_columns)
        : extent(extent),
          first_line(by_columns ? extent.x1 : extent.y1),
          end_line(by_columns ? extent.x2 : extent.y2),
          first_strip((by_columns ? extent.y1 : extent.x1) / kStripWidth),
          end_strip(((by_columns ? extent.y2 : extent.x2) + kStripWidth - 1) / kStripWidth) {}

    std::size_t word_count() const { return std::size_t{end_line - first_line} * (end_strip - first_strip); }
    std::uint64_t* at(std::uint32_t strip, std::uint32_t line) const {
        return words + std::size_t{strip - first_strip} * (end_line - first_line) + (line - first_line);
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

}  // namespace boxsieve
