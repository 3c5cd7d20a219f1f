// Masks from prototypes. Only the pixels inside a mask's box are computed.
#pragma once

#include "../shapes/runs.hpp"
#include "arena.hpp"
#include "head_numbers.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// For each pixel along one axis of the picture, the two cells of the prototypes that it lies between.
struct Taps {
    u32 *low, *high;
    float* weight;  // of the high one
    u32 length;

    Taps(Arena& arena, double pixels, double scale, double pad, double input, std::size_t cells)
        : length(u32(pixels)) {
        low = arena.take<u32>(length), high = arena.take<u32>(length), weight = arena.take<float>(length);
        const double last = double(cells - 1);
        for (u32 pixel = 0; pixel < length; ++pixel) {
            const double at =
                std::clamp(((pixel + 0.5) * scale + pad) * double(cells) / input - 0.5, 0.0, last);
            low[pixel] = u32(at), high[pixel] = u32(std::min(at + 1, last));
            weight[pixel] = float(at - low[pixel]);
        }
    }

    u32 first_from(float edge) const { return edge > 0 ? u32(std::min<double>(std::ceil(edge), length)) : 0; }
};

class MaskPainter {
public:
    MaskPainter(Arena& arena, const MaskJob& job)
        : channels_(job.prototypes.shape[0]),
          rows_(job.prototypes.shape[1]),
          columns_(job.prototypes.shape[2]),
          x_(arena, job.letterbox.width, job.letterbox.scale_x(), job.letterbox.left,
             job.letterbox.input_width, columns_),
          y_(arena, job.letterbox.height, job.letterbox.scale_y(), job.letterbox.top,
             job.letterbox.input_height, rows_),
          source_(job.prototypes),
          prototypes_(arena.take<float>(rows_ * channels_ * columns_ + kSpare)),
          is_read_(arena.zeros<bool>(rows_)),
          logits_(arena.take<float>(columns_ + kSpare)),
          lines_(arena.take<float>(2 * std::size_t{x_.length})) {}

    // With no coefficients, it clears the box.
    void paint(const float* coefficients, const float* box, std::uint8_t* pixels) {
        const u32 x1 = x_.first_from(box[0]), x2 = x_.first_from(box[2]), y2 = y_.first_from(box[3]);
        if (x1 >= x2) return;
        u32 held[2] = {~0u, ~0u};  // the rows in the two lines, an even and an odd one
        const auto line = [&](u32 row) {
            float* widened = lines_ + row % 2 * x_.length;
            if (std::exchange(held[row % 2], row) != row) widen(coefficients, row, x1, x2, widened);
            return widened;
        };
        for (u32 y = y_.first_from(box[1]); y < y2; ++y) {
            std::uint8_t* out = pixels + std::size_t{y} * x_.length + x1;
            if (coefficients) blend(line(y_.low[y]), line(y_.high[y]), y_.weight[y], x2 - x1, out);
            else std::memset(out, 0, x2 - x1);
        }
    }

private:
    static constexpr std::size_t kSpare = 2 * kLanes;  // the last loads run over a row's end

    // A row's channels lie together, and are converted when the first box needs them.
    const float* prototype_row(std::size_t row) {
        float* values = prototypes_ + row * channels_ * columns_;
        if (std::exchange(is_read_[row], true)) return values;
        const Channels part{source_.data,       source_.number,     source_.scale,
                            source_.zero_point, source_.strides[1], source_.strides[0]};
        for (std::size_t channel = 0; channel < channels_; ++channel)
            read_numbers(part, part.at(row, channel), source_.strides[2], columns_,
                         values + channel * columns_);
        return values;
    }

    // One row of logits, at the picture's columns from x1 up to x2.
    void widen(const float* coefficients, u32 row, u32 x1, u32 x2, float* __restrict widened) {
        const float* prototypes = prototype_row(row);
        for (std::size_t first = x_.low[x1]; first <= x_.high[x2 - 1]; first += kSpare) {
            Pack<float> left = 0.f, right = 0.f;
            for (std::size_t channel = 0; channel < channels_; ++channel) {
                const float* values = prototypes + channel * columns_ + first;
                left = left + Pack<float>::load(values) * coefficients[channel];
                right = right + Pack<float>::load(values + kLanes) * coefficients[channel];
            }
            left.store(logits_ + first), right.store(logits_ + first + kLanes);
        }
        const float *logits = logits_, *weight = x_.weight;
        const u32 *low = x_.low, *high = x_.high;
        for (std::size_t x = x1; x < x2; ++x)
            widened[x - x1] = logits[low[x]] + (logits[high[x]] - logits[low[x]]) * weight[x];
    }

    static void blend(const float* above, const float* below, float weight, std::size_t count,
                      std::uint8_t* __restrict out) {
        for (std::size_t x = 0; x < count; ++x) out[x] = above[x] + (below[x] - above[x]) * weight > 0;
    }

    std::size_t channels_, rows_, columns_;
    Taps x_, y_;
    const Output& source_;
    float* prototypes_;
    bool* is_read_;
    float *logits_, *lines_;
};

inline void paint_masks(MaskJob& job) {
    const Letterbox& frame = job.letterbox;
    const auto& shape = job.prototypes.shape;
    if (job.prototypes.rank != 3 || !shape[0] || !shape[1] || !shape[2])
        throw std::invalid_argument("mask prototypes must have channels, a height and a width");
    if (!(std::min({frame.height, frame.width, frame.input_height, frame.input_width}) >= 1) ||
        frame.height * frame.width > double(kMostPixels))
        throw std::invalid_argument("masks need the sizes of the input and the picture, under 2^32 pixels");
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    MaskPainter painter(arena, job);
    MaskSource mask{u32(frame.height), u32(frame.width)};
    const std::size_t area = std::size_t{mask.height} * mask.width;
    std::uint8_t* scratch = job.pixels || !job.count ? nullptr : arena.zeros<std::uint8_t>(area);
    mask.pixels = scratch, mask.line_stride = mask.width, mask.by_columns = false;
    for (std::size_t row = 0; row < job.count; ++row) {
        const float* box = job.boxes + 4 * row;
        painter.paint(job.coefficients + row * shape[0], box, scratch ? scratch : job.pixels + row * area);
        if (!scratch) continue;
        append_runs_of_pixels(mask, job.runs.emplace_back());
        painter.paint(nullptr, box, scratch);
    }
}

}  // namespace boxsieve::BOXSIEVE_ISA
