// COCO's matching of detections to targets, at several IoU thresholds at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <vector>

namespace boxsieve {

constexpr int kMaxThresholds = 16;  // the bits of a mask

// What a row of the truth is. A detection that takes a row that is set aside doesn't count, and
// neither does any number of detections inside a region.
enum class Role : std::uint8_t { target, region, set_aside };

struct MatchInput {
    const double* scores;
    const std::int64_t* labels;
    const std::int64_t* truth_labels;
    const Role* roles;
    std::vector<double> thresholds;  // above 0 and rising
    std::int64_t limit;              // detections of a class that count in one picture
    bool exclusive;                  // a target is found only once
};

// For each detection. A mask has one bit for each threshold.
struct MatchOutput {
    std::uint16_t *hits, *skipped;
    std::int64_t* target;  // at the first threshold, or -1
    float* overlap;        // with that target, or 0
};

// `Shapes` is one of the two kinds in shapes.hpp.
template <class Shapes>
class Matcher {
public:
    Matcher(const MatchInput& input, const MatchOutput& output)
        : in_(input), out_(output), least_(0.99 * input.thresholds[0]) {}

    void match_picture(const Shapes& found, std::int64_t begin, std::int64_t end, const Shapes& known,
                       std::int64_t truth_begin, std::int64_t truth_end) {
        found_ = &found, known_ = &known;
        list_truth(truth_begin, truth_end);
        order_.resize(end - begin);
        std::iota(order_.begin(), order_.end(), begin);
        const auto better = [&](std::int64_t a, std::int64_t b) { return in_.scores[a] > in_.scores[b]; };
        if (!std::is_sorted(order_.begin(), order_.end(), better))
            std::stable_sort(order_.begin(), order_.end(), better);
        Class* kind = nullptr;
        std::int64_t label = 0;
        for (const std::int64_t row : order_) {
            out_.hits[row] = 0, out_.skipped[row] = 0, out_.target[row] = -1, out_.overlap[row] = 0;
            if (!kind || label != in_.labels[row]) kind = &classes_[label = in_.labels[row]];
            if (++kind->detections > in_.limit) out_.skipped[row] = (1u << in_.thresholds.size()) - 1;
            else match_detection(row, *kind);
        }
    }

private:
    struct Known {
        double box[4], area;
        double rightmost;  // of this row and all before it
        std::int64_t row;
        std::uint16_t taken;
    };
    struct Class {
        std::vector<Known> targets, regions;  // by x1
        std::int64_t detections = 0;
    };
    struct Near {
        Role role;
        double overlap;
        Known* known;
    };

    void list_truth(std::int64_t begin, std::int64_t end) {
        classes_.clear();
        for (std::int64_t row = begin; row < end; ++row) {
            Class& kind = classes_[in_.truth_labels[row]];
            const double* box = known_->bounds(row);
            (in_.roles[row] == Role::region ? kind.regions : kind.targets)
                .push_back({{box[0], box[1], box[2], box[3]}, known_->area(row), 0, row, 0});
        }
        for (auto& [label, kind] : classes_) sort_by_x(kind.targets), sort_by_x(kind.regions);
    }

    static void sort_by_x(std::vector<Known>& rows) {
        std::sort(rows.begin(), rows.end(),
                  [](const Known& a, const Known& b) { return a.box[0] < b.box[0]; });
        double rightmost = -std::numeric_limits<double>::infinity();
        for (Known& known : rows) known.rightmost = rightmost = std::max(rightmost, known.box[2]);
    }

    // Adds the rows that may reach a threshold. None of them starts to the left of `leftmost`.
    void find_near(std::int64_t row, std::vector<Known>& rows, double leftmost, bool regions) {
        const double* box = found_->bounds(row);
        auto known = rows.begin();
        if (rows.size() > 32)
            known = std::partition_point(known, rows.end(), [=](const Known& each) {
                return each.box[0] < leftmost || each.rightmost <= box[0];
            });
        const double rough = Shapes::kFillsBounds ? (box[2] - box[0]) * (box[3] - box[1]) : found_->area(row);
        for (; known != rows.end() && known->box[0] < box[2]; ++known) {
            const double* other = known->box;
            const double of_bounds = std::max(std::min(box[2], other[2]) - std::max(box[0], other[0]), 0.0) *
                                     std::max(std::min(box[3], other[3]) - std::max(box[1], other[1]), 0.0);
            if (!(of_bounds > least_ * (regions ? rough : rough + known->area - of_bounds))) continue;
            const double shared = found_->intersection(row, *known_, known->row, of_bounds),
                         own = found_->area(row);
            if (shared > 0)
                near_.push_back(
                    {in_.roles[known->row], shared / (regions ? own : own + known->area - shared), &*known});
        }
    }

    void match_detection(std::int64_t row, Class& kind) {
        constexpr double kAnywhere = -std::numeric_limits<double>::infinity();
        const double* box = found_->bounds(row);
        near_.clear();
        // At an IoU of t, an upright target is at most 1 / t times as wide as the detection.
        find_near(row, kind.targets, Shapes::kFillsBounds ? box[2] - (box[2] - box[0]) / least_ : kAnywhere,
                  false);
        if (!kind.regions.empty()) find_near(row, kind.regions, kAnywhere, true);
        // As in pycocotools, a target comes before any other row, and of equal overlaps the later row wins.
        std::sort(near_.begin(), near_.end(), [](const Near& a, const Near& b) {
            if ((a.role == Role::target) != (b.role == Role::target)) return a.role == Role::target;
            return a.overlap != b.overlap ? a.overlap > b.overlap : a.known->row > b.known->row;
        });
        for (const auto& [role, overlap, known] : near_) {
            const std::uint16_t won = reached(overlap) & ~known->taken & ~out_.hits[row] & ~out_.skipped[row];
            if (in_.exclusive && role != Role::region) known->taken |= won;
            (role == Role::target ? out_.hits : out_.skipped)[row] |= won;
            if (role == Role::target && won & 1) out_.target[row] = known->row, out_.overlap[row] = overlap;
        }
    }

    std::uint16_t reached(double overlap) const {
        std::uint16_t mask = 0;
        for (std::size_t t = 0; t < in_.thresholds.size(); ++t) mask |= (overlap >= in_.thresholds[t]) << t;
        return mask;
    }

    const MatchInput in_;
    const Shapes *found_ = nullptr, *known_ = nullptr;
    const MatchOutput out_;
    const double least_;  // the first threshold, with room for rounding
    std::unordered_map<std::int64_t, Class> classes_;
    std::vector<std::int64_t> order_;
    std::vector<Near> near_;
};

}  // namespace boxsieve
