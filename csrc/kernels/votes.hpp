// What the candidates on a box say about it: weighted sums of their offsets from it, under a wide and a
// narrow kernel of the IoU.
#pragma once

#include "../shapes/rectangle.hpp"
#include "features.hpp"

namespace boxsieve::BOXSIEVE_ISA {

constexpr FeatureSet kMoveFeatures = set_of(Feature::wide_x, Feature::narrow_angle);
constexpr FeatureSet kVoteFeatures = set_of(Feature::peak, Feature::narrow_spread) | kMoveFeatures;

// Sixteen candidates.
struct Voters {
    Doubles x, y, width, height, angle, score;
};

// The voters that overlap one box. They are listed and summed vector by vector, as the sums of a whole
// pack wouldn't fit the registers. A lane's sum is the same either way, so every build agrees.
class Ballot {
public:
    Ballot(Arena& arena, u32 blocks) {
        BOXSIEVE_EACH_PART(double) ends_[i] = lists_[i] = arena.take<Entry>(blocks);
    }

    BOXSIEVE_INLINE void add(const Voters& voters, Doubles iou, Lanes overlapping) {
        BOXSIEVE_EACH_PART(double) {
            *ends_[i] = {iou.part[i], &voters};
            ends_[i] += (overlapping >> i * kWidth<double> & first_lanes(kWidth<double>)) != 0;
        }
    }

    // Writes the plain sums into a row of the table, for finish_votes, and empties the lists.
    template <bool Rotated, bool Moves>
    __attribute__((noinline)) void count(const FeatureTable& table, u32 row, Place own, double angle,
                                         double cos, double sin) {
        constexpr int kAxes = Rotated ? 5 : 4;
        const double width = own.solid_width(), height = own.solid_height();
        const double per_width = 1 / width, per_height = 1 / height;
        const double scales[] = {per_width, per_height, per_width, per_height, 1};
        Doubles weights[2], squares[2], sums[2][kAxes], tight, peak;
#pragma GCC unroll 1
        for (int i = 0; i < kParts<double>; ++i) {
            Part weight[2] = {}, square[2] = {}, sum[2][kAxes] = {}, tightest{}, highest{};
            for (const Entry* entry = lists_[i]; entry < ends_[i]; ++entry) {
                const Voters& voters = *entry->voters;
                const Part u = entry->iou, u4 = (u * u) * (u * u), score = voters.score.part[i];
                const Part dx = voters.x.part[i] - own.x, dy = voters.y.part[i] - own.y;
                Part offsets[5] = {dx, dy, voters.width.part[i], voters.height.part[i]};
                if constexpr (Rotated) {
                    const auto form =
                        rectangle::nearest_form<double>(offsets[2], offsets[3], voters.angle.part[i] - angle);
                    offsets[0] = dx * cos + dy * sin, offsets[1] = dy * cos - dx * sin;
                    offsets[2] = form.width, offsets[3] = form.height, offsets[4] = form.turn;
                }
                offsets[2] -= width, offsets[3] -= height;
                const auto squared = [&](int axis) { return offsets[axis] * offsets[axis]; };
                Part distance = (squared(0) + squared(2)) * (per_width * per_width) +
                                (squared(1) + squared(3)) * (per_height * per_height);
                if (Rotated) distance += squared(4);
                distance = u > 0 ? distance : 0;  // a far lane has no weight, but this may be infinite
                const Part kernels[] = {score * u, score * u4};
#pragma GCC unroll 2
                for (int k = 0; k < 2; ++k) {
                    weight[k] += kernels[k], square[k] += kernels[k] * distance;
#pragma GCC unroll 5
                    for (int axis = 0; axis < kAxes * Moves; ++axis)
                        sum[k][axis] += kernels[k] * offsets[axis];
                }
                tightest += kernels[1] * u4, highest = vector_max<double>(highest, kernels[1]);
            }
            ends_[i] = lists_[i];
            for (int k = 0; k < 2; ++k) {
                weights[k].part[i] = weight[k], squares[k].part[i] = square[k];
                for (int axis = 0; axis < kAxes * Moves; ++axis) sums[k][axis].part[i] = sum[k][axis];
            }
            tight.part[i] = tightest, peak.part[i] = highest;
        }
        for (int k = 0; k < 2; ++k) {
            table[Feature::wide_spread + k][row] = squares[k].total();
            table[weight_column(k)][row] = weights[k].total() + 1e-6;
            if (!Moves) continue;
            for (int axis = 0; axis < kAxes; ++axis)
                table[first_vote(k) + axis][row] = sums[k][axis].total() * scales[axis];
            if (!Rotated) table[first_vote(k) + 4][row] = 0;
        }
        table[Feature::agreement][row] = tight.total() + 1e-6;
        table[Feature::peak][row] = peak.largest();
    }

    static void finish_votes(const FeatureTable& table, FeatureSet wanted) {
        for (u32 pack = 0; pack < table.packs(); ++pack) {
            const auto at = [&](Feature feature) -> Doubles& { return table.packed(feature)[pack]; };
            Doubles whole;
#pragma GCC unroll 1
            for (int k = 0; k < 2; ++k) {
                whole = max(at(weight_column(k)), 1e-6);  // for the spare lanes
                at(Feature::wide_spread + k) = at(Feature::wide_spread + k) / whole + 0.01;
                if (!(wanted & kMoveFeatures)) continue;
#pragma GCC unroll 1
                for (int axis = 0; axis < 5; ++axis)
                    at(first_vote(k) + axis) = at(first_vote(k) + axis) / whole;
            }
            at(Feature::agreement) = at(Feature::agreement) / whole;
            at(Feature::support) = whole + 1e-3;
        }
        for (const Feature feature : {Feature::support, Feature::wide_spread, Feature::narrow_spread})
            if (wanted & set_of(feature)) table.take_logs(feature);
    }

private:
    using Part = Vector<double>;
    struct Entry {
        Part iou;
        const Voters* voters;
    };

    static constexpr Feature first_vote(int kernel) { return kernel ? Feature::narrow_x : Feature::wide_x; }
    // Columns that get their own values later.
    static constexpr Feature weight_column(int kernel) { return kernel ? Feature::support : Feature::rival; }

    Entry *lists_[kParts<double>], *ends_[kParts<double>];
};

}  // namespace boxsieve::BOXSIEVE_ISA
