// COCO's matching of detections to targets, at several IoU thresholds at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <unordered_map>
#include <vector>

namespace boxsieve {

struct MatchInput {
    const double *boxes, *scores;
    const std::int64_t* labels;
    const double* truth_boxes;
    const std::int64_t* truth_labels;
    const bool* ignore;
    int thresholds;      // the first of 0.50, 0.55, ..., 0.95
    std::int64_t limit;  // detections of a class that count in one picture
};

// For each detection. A mask has one bit for each threshold.
struct MatchOutput {
    std::uint16_t *hits, *skipped;
    std::int64_t* target;  // at the first threshold, or -1
};

class Matcher {
public:
    Matcher(const MatchInput& input, const MatchOutput& output) : in_(input), out_(output) {
        for (int t = 0; t < in_.thresholds; ++t) least_[t] = t == 9 ? 0.95 : 0.5 + t * ((0.95 - 0.5) / 9);
    }

    void match_picture(std::int64_t begin, std::int64_t end, std::int64_t truth_begin, std::int64_t truth_end) {
        list_targets(truth_begin, truth_end);
        order_.resize(end - begin);
        std::iota(order_.begin(), order_.end(), begin);
        const auto better = [&](std::int64_t a, std::int64_t b) { return in_.scores[a] > in_.scores[b]; };
        if (!std::is_sorted(order_.begin(), order_.end(), better)) std::stable_sort(order_.begin(), order_.end(), better);
        for (const std::int64_t row : order_) {
            out_.hits[row] = 0, out_.skipped[row] = 0, out_.target[row] = -1;
            Class& kind = classes_[in_.labels[row]];
            if (++kind.detections > in_.limit) out_.skipped[row] = std::uint16_t((1 << in_.thresholds) - 1);
            else match_detection(row, kind);
        }
    }

private:
    struct Target {
        double x1;
        std::int64_t row;
        std::uint16_t taken;
    };
    struct Class {
        std::vector<Target> targets;  // by x1
        std::vector<std::int64_t> regions;
        std::int64_t detections = 0;
    };
    struct Near {
        double iou;
        Target* target;
    };

    static double area(const double* box) { return (box[2] - box[0]) * (box[3] - box[1]); }
    static double intersection(const double* a, const double* b) {
        return std::max(std::min(a[2], b[2]) - std::max(a[0], b[0]), 0.0) *
               std::max(std::min(a[3], b[3]) - std::max(a[1], b[1]), 0.0);
    }

    void list_targets(std::int64_t begin, std::int64_t end) {
        classes_.clear();
        for (std::int64_t row = begin; row < end; ++row) {
            Class& kind = classes_[in_.truth_labels[row]];
            if (in_.ignore[row]) kind.regions.push_back(row);
            else kind.targets.push_back({in_.truth_boxes[4 * row], row, 0});
        }
        for (auto& [label, kind] : classes_)
            std::sort(kind.targets.begin(), kind.targets.end(), [](const Target& a, const Target& b) { return a.x1 < b.x1; });
    }

    void match_detection(std::int64_t row, Class& kind) {
        const double *box = in_.boxes + 4 * row, own = area(box);
        if (!(own > 0)) return;
        // At IoU 0.5 a target starts at most one width to the left. Twice that leaves room for rounding.
        const double leftmost = box[0] - 2 * (box[2] - box[0]);
        auto target = kind.targets.begin();
        if (kind.targets.size() > 32)
            target = std::partition_point(target, kind.targets.end(), [=](const Target& t) { return t.x1 < leftmost; });
        near_.clear();
        for (; target != kind.targets.end() && target->x1 < box[2]; ++target) {
            const double *other = in_.truth_boxes + 4 * target->row, shared = intersection(box, other);
            const double both = own + area(other) - shared;
            if (shared >= 0.49 * both) near_.push_back({shared / both, &*target});
        }
        // Of equal overlaps, pycocotools takes the later target.
        std::sort(near_.begin(), near_.end(), [](const Near& a, const Near& b) {
            return a.iou != b.iou ? a.iou > b.iou : a.target->row > b.target->row;
        });
        for (const auto& [iou, near] : near_) {
            const std::uint16_t won = reached(iou) & ~near->taken & ~out_.hits[row];
            near->taken |= won;
            out_.hits[row] |= won;
            if (won & 1) out_.target[row] = near->row;
        }
        for (const std::int64_t region : kind.regions)
            out_.skipped[row] |= reached(intersection(box, in_.truth_boxes + 4 * region) / own) & ~out_.hits[row];
    }

    std::uint16_t reached(double overlap) const {
        std::uint16_t mask = 0;
        for (int t = 0; t < in_.thresholds; ++t) mask |= (overlap >= least_[t]) << t;
        return mask;
    }

    const MatchInput in_;
    const MatchOutput out_;
    double least_[10];
    std::unordered_map<std::int64_t, Class> classes_;
    std::vector<std::int64_t> order_;
    std::vector<Near> near_;
};

}  // namespace boxsieve
