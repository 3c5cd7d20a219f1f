// Whether a program is whole. The kernels trust its counts and places, so every program passes through
// here, from Python or from a file.
#pragma once

#include <cmath>
#include <functional>
#include <stdexcept>
#include <string>

#include "core.hpp"

namespace boxsieve {
namespace validation {

inline void expect(bool holds, const char* words) {
    if (!holds) throw std::invalid_argument(words);
}

inline bool ascends(const std::vector<std::int64_t>& labels) {
    return std::adjacent_find(labels.begin(), labels.end(), std::greater_equal<>()) == labels.end();
}

inline bool all_within(const std::vector<double>& values, Range range) {
    return std::all_of(values.begin(), values.end(), [&](double value) { return range.holds(value); });
}

inline void check_setting(const PerClass& setting, Range range) {
    expect(ascends(setting.labels) && setting.labels.size() == setting.values.size(),
           "a setting's classes must ascend, with a value for each");
    expect(
        all_within(setting.values, range) && (std::isnan(setting.fallback) || range.holds(setting.fallback)),
        "a setting is out of its range");
}

inline void check_plain(const Step& step) {
    const auto [ranges, last_option] = limits_of(step.method);
    expect(step.option >= 0 && step.option <= last_option, "its method or its option is unknown");
    expect(step.settings.size() == ranges.size(), "it has the wrong number of settings");
    for (std::size_t i = 0; i < ranges.size(); ++i) check_setting(step.settings[i], ranges[i]);
    expect(step.numbers.empty() != (step.method == Method::fuse), "it has the wrong count of numbers");
    expect(all_within(step.numbers, kWeight), "a weight is out of its range");
}

// Reads a stretch of a fitted step's numbers, which kernels/rescore.hpp describes.
struct Numbers {
    const double *next, *end;

    std::size_t left() const { return std::size_t(end - next); }
    Numbers take(std::size_t count) {
        expect(count <= left(), "its numbers are cut short");
        next += count;
        return {next - count, next};
    }
    std::size_t whole_below(std::size_t limit) {
        const double value = *take(1).next;
        expect(value >= 0 && value < double(limit) && value == std::floor(value),
               "its numbers hold a count or a feature that can't be");
        return std::size_t(value);
    }
};

inline void check_box_model(Numbers features, const PerClass* settings, std::size_t count) {
    const std::size_t inputs = features.left();
    expect(inputs <= kFeatures &&
               (count == 2 * inputs + 4 * (3 + inputs) || count == 2 * inputs + 5 * (3 + inputs)),
           "a case has the wrong number of settings");
    while (features.left()) features.whole_below(kFeatures);
    for (std::size_t i = 0; i < count; ++i)
        expect(settings[i].labels == settings[0].labels, "a case's settings must list the same classes");
}

inline void check_curves(Numbers curves, std::size_t settings) {
    expect(settings == 1, "a case has the wrong number of settings");
    while (curves.left()) {
        curves.whole_below(kFeatures);
        const std::size_t points = curves.whole_below(curves.left());
        expect(points > 0, "a curve has no points");
        curves.take(3 * points);
    }
}

inline void check_fitted(const Step& step) {
    expect(all_within(step.numbers, kFinite), "its numbers must be finite");
    for (const PerClass& setting : step.settings) check_setting(setting, kFinite);
    std::size_t taken = 0;
    Numbers rest{step.numbers.data(), step.numbers.data() + step.numbers.size()};
    expect(kShare.holds(*rest.take(1).next), "its numbers must begin with a faint score from 0 to 1");
    while (rest.left()) {
        const std::size_t conditions = rest.whole_below(rest.left());
        const std::size_t settings = rest.whole_below(step.settings.size() - taken + 1);
        const std::size_t own = rest.whole_below(rest.left());
        for (std::size_t i = 0; i < conditions; ++i) rest.take(3).whole_below(kFeatures);
        if (step.method == Method::rescore) check_curves(rest.take(own), settings);
        else check_box_model(rest.take(own), step.settings.data() + taken, settings);
        taken += settings;
    }
    expect(taken == step.settings.size(), "it has the wrong number of settings");
}

inline void check_step(const Step& step) {
    const ClassGroups& groups = step.class_groups;
    expect(ascends(groups.labels) && groups.labels.size() == groups.groups.size(),
           "its grouped classes must ascend, with a group for each");
    if (step.method == Method::refine || step.method == Method::rescore) check_fitted(step);
    else check_plain(step);
}

}  // namespace validation

// Throws std::invalid_argument.
inline void validate(const Program& program) {
    validation::expect(validation::ascends(program.classes), "the program's classes must ascend");
    for (std::size_t index = 0; index < program.steps.size(); ++index) try {
            validation::check_step(program.steps[index]);
        } catch (const std::invalid_argument& error) {
            throw std::invalid_argument("step " + std::to_string(index) + ": " + error.what());
        }
}

}  // namespace boxsieve
