// What the kernels take and give. Nothing here depends on an instruction set or on Python.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "methods.hpp"
#include "shapes/runs.hpp"

namespace boxsieve {

// In a row of boxes: x1, y1, x2, y2, or if rotated cx, cy, w, h, angle.
constexpr std::size_t numbers_in(Geometry geometry) { return geometry == Geometry::rotated ? 5 : 4; }

constexpr std::size_t kMostBoxes = (std::size_t{1} << 31) - 64;

struct PerClass {
    double fallback;                   // NaN where every class must be listed
    std::vector<std::int64_t> labels;  // ascending
    std::vector<double> values;

    double of(std::int64_t label) const {
        if (labels.empty()) return fallback;
        auto found = std::lower_bound(labels.begin(), labels.end(), label);
        return found != labels.end() && *found == label ? values[found - labels.begin()] : fallback;
    }
    bool has_negative() const {
        return fallback < 0 ||
               std::any_of(values.begin(), values.end(), [](double value) { return value < 0; });
    }
};

// Classes that suppress each other. One label stands for each group, whose settings are all alike.
struct ClassGroups {
    std::vector<std::int64_t> labels;  // ascending
    std::vector<std::int64_t> groups;

    std::int64_t of(std::int64_t label) const {
        auto found = std::lower_bound(labels.begin(), labels.end(), label);
        return found != labels.end() && *found == label ? groups[found - labels.begin()] : label;
    }
};

// Each method's file says what its settings, option and numbers are.
struct Step {
    Method method;
    int stage;  // its place in the recipe, for explanations
    int option;
    bool across_classes;
    std::uint32_t limit;  // top-k's count; a greedy method may stop a class after this many boxes
    std::vector<PerClass> settings;
    std::vector<double> numbers;
    Scope scope = Scope::all;
    ClassGroups class_groups;
};

struct Program {
    std::vector<Step> steps;
    double lowest_score, highest_score;  // what the steps accept
    Geometry geometry = Geometry::upright;
    std::vector<std::int64_t> classes;  // ascending
    bool needs_labels = false;

    bool includes(Scope scope, std::int64_t label) const {
        return scope == Scope::all ||
               std::binary_search(classes.begin(), classes.end(), label) == (scope == Scope::listed);
    }
};

enum class Sample { uint8, uint16, float32 };

struct Image {
    const char* pixels = nullptr;
    Sample sample = Sample::uint8;
    std::int64_t height = 0, width = 0, channels = 0;
    std::int64_t row_stride = 0, column_stride = 0, channel_stride = 0;  // in bytes
};

template <class T>
struct Picture {
    const T* boxes = nullptr;  // see numbers_in; masks may come without
    const T* scores = nullptr;
    const std::int64_t* labels = nullptr;  // this and what follows may be absent
    const std::int64_t* models = nullptr;
    const double* angles = nullptr;
    Image image;
    std::uint32_t count = 0;
    double height = 0, width = 0;       // of the picture, or 0 where unknown
    const MaskSource* masks = nullptr;  // for that geometry; runs must have passed check_runs
    const T* tiles = nullptr;           // x1, y1, x2, y2 of the tile that each candidate was found in
};

// Each includes the ones before it.
enum class Want { indices, scores, detections, explanation };

struct ColumnDeleter {
    bool owns = true;
    template <class T>
    void operator()(T* values) const {
        if (owns) delete[] values;
    }
};
template <class T>
using Column = std::unique_ptr<T[], ColumnDeleter>;

constexpr std::size_t kShortColumnBytes = 2048;

// Room for the short columns of results that another thread will read. Freeing each of them there
// would take longer than a small picture's suppression.
class Shelf {
public:
    Shelf() {}  // leaves the bytes as they are

    // Null if they are too many.
    void* take(std::size_t bytes) {
        if (bytes > kShortColumnBytes || bytes > sizeof bytes_ - used_) return nullptr;
        return bytes_ + std::exchange(used_, used_ + (bytes + 7) / 8 * 8);
    }

private:
    std::size_t used_ = 0;
    char bytes_[4 * kShortColumnBytes];
};

template <class T>
struct Result {
    bool refused = false;  // bad input; the Python side finds the row and words the error
    std::uint32_t count = 0;
    Column<std::int64_t> indices, labels;
    Column<T> scores, boxes;  // the boxes are upright: of other shapes, their bounds
    Column<T> rotated;
    std::vector<Runs> masks;  // none, unless stitching has joined one of them
    MaskSource mask_size;
    // For an explanation, one entry for each input row.
    Column<std::int64_t> stage, by, part_of;
    Column<T> overlap, last_scores, last_boxes;
    Shelf* shelf = nullptr;

    template <class Value>
    Column<Value> new_column(std::size_t size) const {
        if (void* room = shelf ? shelf->take(size * sizeof(Value)) : nullptr)
            return {static_cast<Value*>(room), {false}};
        return Column<Value>(new Value[size]);
    }
};

// What the fitted steps know of a box.
BOXSIEVE_ENUM(Feature, score, relative_score, peak, support, agreement, wide_spread, narrow_spread, overlap,
              covered, covers, rival, aspect, size, relative_size, size_in_layout, size_variety,
              size_in_picture, picture_aspect, edge, usual_size_in_picture, usual_aspect, lowest_score,
              closest_pair, wide_x, wide_y, wide_width, wide_height, wide_angle, narrow_x, narrow_y,
              narrow_width, narrow_height, narrow_angle, cut);
constexpr std::size_t kFeatures = std::size_t(Feature::cut) + 1;

// In head.hpp.
struct Head;
struct MaskJob;
template <class T>
struct HeadResult;

template <class T>
struct TypedKernels {
    void (*run)(const Program&, const Picture<T>&, Want, Result<T>&);
    void (*run_head)(const Program&, const Head&, HeadResult<T>&);
    // False for bad input.
    bool (*overlaps)(Geometry, const Picture<T>& a, const Picture<T>& b, Overlap, double beta, T* out);
    void (*angles)(const Image&, const T* boxes, std::size_t count, Direction, double* out);
};

struct Kernels {
    const char* name;
    TypedKernels<float> single;
    TypedKernels<double> twice;
    void (*paint_masks)(MaskJob&);
    bool (*describe)(Geometry, const Picture<double>& current, const Picture<double>& candidates,
                     double* features, std::size_t stride);

    template <class T>
    const TypedKernels<T>& of() const {
        if constexpr (std::is_same_v<T, float>) return single;
        else return twice;
    }
};

// The builds of the kernels that this processor can run, fastest first.
std::vector<const Kernels*> supported_kernels();

}  // namespace boxsieve
