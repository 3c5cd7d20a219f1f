// The methods of the core, their options, and the limits of their settings.
#pragma once

#include <limits>
#include <vector>

namespace boxsieve {

// An enum with the list of its names, which is where Python gets them from.
#define BOXSIEVE_ENUM(Name, ...)     \
    enum class Name { __VA_ARGS__ }; \
    constexpr const char* k##Name##Names = #__VA_ARGS__

BOXSIEVE_ENUM(Method, score_filter, top_k, calibrate, hard, weighted, soft, ellipse, cluster, matrix, fuse,
              refine, rescore, stitch);
BOXSIEVE_ENUM(Overlap, iou, giou, diou, ciou, ios);
BOXSIEVE_ENUM(Decay, gaussian, linear);
BOXSIEVE_ENUM(Direction, tensor, gradient, box, fixed);
BOXSIEVE_ENUM(Geometry, upright, rotated, mask);
// The boxes that a step sees: all, those of the program's classes, or the others.
BOXSIEVE_ENUM(Scope, all, listed, others);

// The forms of Cluster-NMS, as bits of a step's option.
constexpr int kScorePenalty = 1, kDistance = 2, kWeighted = 4;

namespace validation {

struct Range {
    double lowest, highest;

    bool holds(double value) const { return value >= lowest && value <= highest; }
};

constexpr double kLargest = std::numeric_limits<double>::max();
constexpr Range kFinite{-kLargest, kLargest}, kShare{0, 1}, kOverlap{-1, 1}, kSigma{1e-9, kLargest};
constexpr Range kBeta{0.01, 100}, kShift{-10, 10}, kScale{0.01, 100}, kAxis{0, 1e6}, kWeight{0, 1e12};

struct Limits {
    std::vector<Range> settings;
    int last_option = 0;
};

inline Limits limits_of(Method method) {
    switch (method) {
        case Method::score_filter: return {{kFinite}};
        case Method::top_k: return {};
        case Method::calibrate: return {{kShift, kShift, kScale, kScale}};
        case Method::hard: return {{kOverlap, kBeta}, int(Overlap::ios)};
        case Method::weighted: return {{kShare, kBeta}};
        case Method::soft: return {{kSigma, kShare, kFinite}, int(Decay::linear)};
        case Method::ellipse: return {{kAxis, kAxis, kShare, kFinite}, int(Direction::fixed)};
        case Method::cluster: return {{kShare, kSigma, kFinite}, kScorePenalty | kDistance | kWeighted};
        case Method::matrix: return {{kSigma, kFinite}, int(Decay::linear)};
        case Method::fuse: return {{kShare}};
        case Method::stitch: return {{kShare, kShare, kShare, kShare}};
        case Method::refine:
        case Method::rescore: break;  // their numbers say what their settings are
    }
    return {{}, -1};
}

}  // namespace validation
}  // namespace boxsieve
