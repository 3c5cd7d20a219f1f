// COCO's average precision of one class, where each group of pictures counts any number of times.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace boxsieve {

class PrecisionMeter {
public:
    // The class's matched detections, best first.
    PrecisionMeter(const std::uint16_t* hits, const std::uint16_t* skipped, const std::int32_t* groups,
                   std::size_t count, std::size_t group_count, int thresholds)
        : thresholds_(thresholds) {
        // Most detections are false at every threshold, and only their number in each group matters.
        std::vector<std::int32_t> pending(group_count), touched;
        for (std::size_t row = 0; row < count; ++row) {
            if (!pending[groups[row]]++) touched.push_back(groups[row]);
            if (!(hits[row] | skipped[row])) continue;
            for (const std::int32_t group : touched) {
                runs_.push_back({group, pending[group]});
                pending[group] = 0;
            }
            touched.clear();
            events_.push_back({runs_.size(), groups[row], hits[row], skipped[row]});
        }
        seen_.resize(events_.size());
        found_.resize(events_.size());
        precisions_.resize(events_.size());
    }

    // `weights` has one number for each group, and `targets` is their weighted count of targets.
    double average(const double* weights, double targets) {
        double seen = 0, sum = 0;
        for (std::size_t event = 0, run = 0; event < events_.size(); ++event) {
            for (; run < events_[event].runs_end; ++run) seen += weights[runs_[run].group] * runs_[run].count;
            seen_[event] = seen;
        }
        for (int threshold = 0; threshold < thresholds_; ++threshold)
            sum += at_threshold(threshold, weights, targets);
        return sum / thresholds_;
    }

private:
    struct Run {
        std::int32_t group, count;
    };
    struct Event {
        std::size_t runs_end;
        std::int32_t group;
        std::uint16_t hits, skipped;
    };

    // The highest of COCO's levels, 0 to 100, that is reached. Its own comparison decides at the edge.
    static int recall_level(double recall) {
        const int guess = int(std::min(recall, 0.99) * 100);
        return guess + (recall >= (guess + 1) * 0.01) - (recall < guess * 0.01);
    }

    double at_threshold(int threshold, const double* weights, double targets) {
        double found = 0, skipped = 0;
        std::size_t points = 0;
        for (std::size_t index = 0; index < events_.size(); ++index) {
            const Event& event = events_[index];
            const double weight = weights[event.group], gained = weight * (event.hits >> threshold & 1);
            skipped += weight * (event.skipped >> threshold & 1);
            found_[points] = found += gained;
            precisions_[points] = found / (seen_[index] - skipped);
            points += gained > 0;
        }
        double best = 0, sum = 0;
        // A point's best precision counts for the levels of recall that it is the first to reach.
        for (int level = points ? recall_level(found_[points - 1] / targets) : -1; points--;) {
            const int before = points ? recall_level(found_[points - 1] / targets) : -1;
            best = std::max(best, precisions_[points]);
            sum += best * (level - before);
            level = before;
        }
        return sum / 101;
    }

    int thresholds_;
    std::vector<Run> runs_;
    std::vector<Event> events_;
    std::vector<double> seen_, found_, precisions_;
};

}  // namespace boxsieve
