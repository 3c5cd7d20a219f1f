// Masks as they are given, and COCO's run lengths. Those go down the picture's columns, from the left,
// and start with background.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace boxsieve {

using Runs = std::vector<std::uint32_t>;

constexpr std::uint64_t kMostPixels = 0xffffffff;  // one run may cover the picture

// Run lengths, or else a byte for each pixel. A line of bytes is a row, unless `by_columns`.
struct MaskSource {
    std::uint32_t height = 0, width = 0;
    const std::uint32_t* runs = nullptr;
    std::size_t run_count = 0;
    const std::uint8_t* pixels = nullptr;
    std::ptrdiff_t line_stride = 0;
    bool by_columns = true;
};

// The bounds of a mask's pixels, and their number. All are 0 for an empty mask.
struct MaskExtent {
    std::uint32_t x1 = 0, y1 = 0, x2 = 0, y2 = 0, area = 0;
};

inline void check_runs(const MaskSource& mask) {
    std::uint64_t covered = 0;
    for (std::size_t run = 0; run < mask.run_count; ++run) covered += mask.runs[run];
    if (covered != std::uint64_t{mask.height} * mask.width)
        throw std::invalid_argument("its runs cover " + std::to_string(covered) +
                                    " pixels, but its size is " + std::to_string(mask.height) + " x " +
                                    std::to_string(mask.width));
}

// Masks are compared only if they are of one size, and their lines run the same way.
inline void check_alike(const MaskSource& first, const MaskSource& other, const std::string& name) {
    const auto size = [](const MaskSource& mask) {
        return std::to_string(mask.height) + " x " + std::to_string(mask.width);
    };
    if (first.height != other.height || first.width != other.width)
        throw std::invalid_argument(name + ": the size is " + size(other) + ", but the first mask's is " +
                                    size(first) + "; masks that are compared must be of one picture");
    if (first.by_columns != other.by_columns)
        throw std::invalid_argument(name + ": rows of pixels can't be compared with columns or run lengths");
}

inline void check_alike(const MaskSource* masks, std::size_t count) {
    for (const MaskSource* mask = masks; mask < masks + count; ++mask)
        if (mask->height != masks->height || mask->width != masks->width ||
            mask->by_columns != masks->by_columns)
            check_alike(*masks, *mask, "mask " + std::to_string(mask - masks));
}

// Calls visit(x, y1, y2) for each unbroken stretch of a column, for runs that passed check_runs.
template <class Visit>
void each_stretch(const MaskSource& mask, Visit&& visit) {
    const std::uint64_t height = mask.height;
    std::uint64_t x = 0, y = 0;
    for (std::size_t run = 1; run < mask.run_count && height; run += 2) {
        y += mask.runs[run - 1];
        if (y >= 2 * height) x += y / height, y %= height;
        else if (y >= height) ++x, y -= height;
        std::uint64_t end = y + mask.runs[run];
        for (; end > height; end -= height, y = 0) visit(x++, y, height);
        if (end > y) visit(x, y, end);
        y = end;
    }
}

inline MaskExtent measure_runs(const MaskSource& mask) {
    MaskExtent extent{mask.width, mask.height, 0, 0, 0};
    each_stretch(mask, [&](std::uint32_t x, std::uint32_t y1, std::uint32_t y2) {
        extent = {std::min(extent.x1, x), std::min(extent.y1, y1), x + 1, std::max(extent.y2, y2),
                  extent.area + (y2 - y1)};
    });
    return extent.area ? extent : MaskExtent{};
}

// A pixel's place is x * height + y, and a span is the places from `begin` up to `end`.
struct Span {
    std::uint32_t begin, end;
};

// A border is a place whose pixel differs from the one above. Each column has an even number of them.
inline void append_spans_between(std::vector<std::uint32_t>& borders, std::vector<Span>& spans) {
    if (!std::is_sorted(borders.begin(), borders.end())) std::sort(borders.begin(), borders.end());
    for (std::size_t i = 1; i < borders.size(); i += 2)
        if (borders[i - 1] < borders[i]) spans.push_back({borders[i - 1], borders[i]});
}

// The union of spans that are in the order of their beginnings.
inline void append_runs(const std::vector<Span>& spans, std::uint32_t pixels, Runs& runs) {
    std::uint32_t reached = 0;
    for (const Span& span : spans) {
        if (!reached || span.begin > reached)
            runs.insert(runs.end(), {span.begin - reached, span.end - span.begin});
        else if (span.end > reached) runs.back() += span.end - reached;
        reached = std::max(reached, span.end);
    }
    if (reached < pixels) runs.push_back(pixels - reached);
}

inline void append_runs_of_pixels(const MaskSource& mask, Runs& runs) {
    const std::uint32_t height = mask.height, width = mask.width;
    std::vector<std::uint32_t> borders;
    if (mask.by_columns) {
        for (std::uint32_t x = 0; x < width; ++x) {
            const std::uint8_t* column = mask.pixels + x * mask.line_stride;
            for (std::uint32_t y = 0; y < height; ++y)
                if (bool(column[y]) != bool(borders.size() % 2)) borders.push_back(x * height + y);
            if (borders.size() % 2) borders.push_back((x + 1) * height);
        }
    } else {
        constexpr std::uint32_t kStep = 16;
        const std::vector<std::uint8_t> outside(width + 1);
        const std::uint8_t* above = outside.data();
        for (std::uint64_t y = 0; y <= height; ++y) {
            const std::uint8_t* row =
                y < height ? mask.pixels + std::ptrdiff_t(y) * mask.line_stride : outside.data();
            if (std::memcmp(row, above, width))
                for (std::uint32_t x = 0; x < width; ++x) {
                    if (x % kStep == 0 && width - x >= kStep && !std::memcmp(row + x, above + x, kStep))
                        x += kStep - 1;
                    else if (!row[x] != !above[x]) borders.push_back(x * height + std::uint32_t(y));
                }
            above = row;
        }
    }
    std::vector<Span> spans;
    append_spans_between(borders, spans);
    append_runs(spans, height * width, runs);
}

// COCO's text holds signed numbers in groups of five bits, lowest first, with a sixth bit where another
// group follows. From the fourth run on, the number is the difference from the run two before.
namespace run_text {

constexpr int kGroupBits = 5, kGroup = 0x1f, kSign = 0x10, kMore = 0x20, kLongest = 7 * kGroupBits;

inline std::string write(const std::uint32_t* runs, std::size_t count) {
    std::string text;
    for (std::size_t run = 0; run < count; ++run) {
        std::int64_t number = std::int64_t{runs[run]} - (run >= 3 ? runs[run - 2] : 0);
        for (; number < -kSign || number >= kSign; number >>= kGroupBits)
            text += char('0' + (kMore | (number & kGroup)));
        text += char('0' + (number & kGroup));
    }
    return text;
}

inline void read(std::string_view text, Runs& runs) {
    const std::size_t first = runs.size();
    std::int64_t number = 0;
    int bits = 0;
    for (const char letter : text) {
        const unsigned code = letter - '0';
        if (code > (kMore | kGroup) || bits == kLongest)
            throw std::invalid_argument("its counts are not COCO's compressed run lengths");
        number |= std::int64_t{code & kGroup} << bits;
        bits += kGroupBits;
        if (code & kMore) continue;
        number -= std::int64_t{code & kSign} << (bits - kGroupBits + 1);
        if (runs.size() - first >= 3) number += runs[runs.size() - 2];
        if (std::uint64_t(number) > kMostPixels)
            throw std::invalid_argument("its counts hold a run of " + std::to_string(number) + " pixels");
        runs.push_back(std::uint32_t(number));
        number = bits = 0;
    }
    if (bits) throw std::invalid_argument("its counts are cut short");
}

}  // namespace run_text
}  // namespace boxsieve
