// The extension module. A function that can't take its arrays as they are returns None, or the
// position of the picture at fault, and backends/native.py converts them or words the error.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <optional>

#include "../parallel.hpp"
#include "../validate.hpp"
#include "arrays.hpp"
#include "box_formats.hpp"
#include "heads.hpp"
#include "inputs.hpp"
#include "masks.hpp"
#include "signals.hpp"
#include "tuning.hpp"

namespace boxsieve {
namespace {

using namespace nb::literals;

// A thread takes about as long to wake as this many boxes take to suppress.
constexpr std::size_t kBoxesPerThread = 2048;
// So few take microseconds, and getting the interpreter's lock back from a busy thread takes milliseconds.
constexpr std::size_t kBoxesUnderLock = 512;

std::atomic<const Kernels*> active;

using Labels = std::vector<std::int64_t>;
using SettingFields = std::tuple<double, Labels, std::vector<double>>;
using StepFields = std::tuple<int, int, int, bool, std::uint32_t, std::vector<SettingFields>,
                              std::vector<double>, int, Labels, Labels>;

void make_program(Program* self, const std::vector<StepFields>& steps, double lowest_score,
                  double highest_score, int geometry, const Labels& classes, bool needs_labels) {
    Program program{{}, lowest_score, highest_score, Geometry(geometry), classes, needs_labels};
    for (const auto& [method, stage, option, across_classes, limit, settings, numbers, scope, grouped,
                      groups] : steps) {
        Step step{Method(method), stage,        option,           across_classes, limit, {},
                  numbers,        Scope(scope), {grouped, groups}};
        for (const auto& [fallback, labels, values] : settings)
            step.settings.push_back({fallback, labels, values});
        program.steps.push_back(std::move(step));
    }
    validate(program);
    new (self) Program(std::move(program));
}

template <class T>
nb::object to_python(Result<T>& result, Want want, std::size_t candidates, Geometry geometry) {
    nb::object indices = to_array(result.indices, result.count);
    if (want == Want::indices) return indices;
    nb::object scores = to_array(result.scores, result.count);
    if (want == Want::scores) return nb::make_tuple(indices, scores);
    nb::object boxes = to_array(result.boxes, result.count, 4),
               labels = to_array(result.labels, result.count);
    const auto ending_in_shapes = [&](auto&&... columns) {
        if (geometry == Geometry::upright) return nb::make_tuple(boxes, scores, labels, indices, columns...);
        const nb::object shapes = result.rotated ? to_array(result.rotated, result.count, 5)
                                                 : masks::to_python(result.masks, result.mask_size);
        return nb::make_tuple(boxes, scores, labels, indices, columns..., shapes);
    };
    if (want == Want::detections) return ending_in_shapes();
    return ending_in_shapes(to_array(result.stage, candidates), to_array(result.by, candidates),
                            to_array(result.overlap, candidates), to_array(result.last_scores, candidates),
                            to_array(result.last_boxes, candidates, numbers_in(geometry)),
                            to_array(result.part_of, candidates));
}

template <class T>
nb::object run_as(const Program& program, Want want, Inputs& given) {
    Picture<T> picture;
    if (!given.read(program.geometry, picture)) return nb::none();
    Result<T> result;
    {
        std::optional<nb::gil_scoped_release> unlocked;
        if (picture.count > kBoxesUnderLock || program.geometry != Geometry::upright || given.has_pixels())
            unlocked.emplace();
        active.load()->of<T>().run(program, picture, want, result);
    }
    return result.refused ? nb::none() : to_python(result, want, picture.count, program.geometry);
}

nb::object run(const Program& program, int want, nb::handle record) {
    Inputs given(record);
    return given.needs_doubles() ? run_as<double>(program, Want(want), given)
                                 : run_as<float>(program, Want(want), given);
}

// A picture of a batch, in whichever type it needs.
struct Job {
    explicit Job(nb::handle record) : given(record) {}

    Inputs given;
    bool doubles = given.needs_doubles();
    Picture<float> single{};
    Picture<double> twice{};
    Result<float> single_result{};
    Result<double> twice_result{};

    bool was_refused() const { return single_result.refused || twice_result.refused; }
    nb::object detections(Geometry geometry) {
        return doubles ? to_python(twice_result, Want::detections, 0, geometry)
                       : to_python(single_result, Want::detections, 0, geometry);
    }
};

// Gives `make(*columns)` of each picture's detections. Tuples, which no other thread can change, keep
// the arrays alive while the lock is released.
nb::object run_many(const Program& program, nb::tuple pictures, std::size_t threads, nb::handle make) {
    std::vector<Job> jobs;
    jobs.reserve(pictures.size());
    std::size_t work = 0;
    for (const nb::handle record : pictures) {
        Job& job = jobs.emplace_back(record);
        if (!(job.doubles ? job.given.read(program.geometry, job.twice)
                          : job.given.read(program.geometry, job.single)))
            return nb::int_(jobs.size() - 1);
        work += job.single.count + job.twice.count + (job.given.has_pixels() ? kBoxesPerThread : 0);
    }
    std::vector<std::atomic<bool>> done(jobs.size());
    nb::list results;
    const auto make_results = [&] {
        for (std::size_t next = results.size(); next < jobs.size() && done[next] && !jobs[next].was_refused();
             ++next) {
            PyObject* made = PyObject_CallObject(make.ptr(), jobs[next].detections(program.geometry).ptr());
            if (!made) throw nb::python_error();
            results.append(nb::steal(made));
        }
    };
    {
        nb::gil_scoped_release unlocked;
        const Kernels& kernels = *active.load();
        const auto caller = std::this_thread::get_id();
        threads = std::min(threads, work / kBoxesPerThread);
        std::size_t left_before = jobs.size();
        in_parallel(jobs.size(), threads, [&](std::size_t index) {
            Job& job = jobs[index];
            if (job.doubles) kernels.twice.run(program, job.twice, Want::detections, job.twice_result);
            else kernels.single.run(program, job.single, Want::detections, job.single_result);
            done[index] = true;
            // Of small pictures, the results are a fifth of the work, and only the caller can make them.
            // It does so meanwhile, but seldom, as the lock may be in demand.
            const std::size_t left = jobs.size() - index;
            if (threads < 2 || std::this_thread::get_id() != caller || 2 * left > left_before) return;
            left_before = left;
            const nb::gil_scoped_acquire locked;
            make_results();
        });
    }
    make_results();
    return results.size() < jobs.size() ? nb::int_(results.size()) : nb::object(results);
}

template <class T>
nb::object overlaps_as(Geometry geometry, nb::handle first, nb::handle second, Overlap kind, double beta) {
    Picture<T> a, b;
    MaskList masks_of_a, masks_of_b;
    if (!read_shapes(geometry, first, a, masks_of_a) || !read_shapes(geometry, second, b, masks_of_b))
        return nb::none();
    T* out;
    nb::object matrix = new_array(a.count, b.count, 2, out);
    bool sound;
    {
        nb::gil_scoped_release unlocked;
        sound = active.load()->of<T>().overlaps(geometry, a, b, kind, beta, out);
    }
    return sound ? matrix : nb::none();
}

template <class T>
nb::object angles_as(nb::handle picture, nb::handle given_boxes, Direction direction) {
    const T* boxes;
    std::uint32_t count;
    Image image;
    if (!read_boxes(given_boxes, boxes, count) || !read_image(picture, image) || !image.pixels)
        throw nb::type_error("not a plain picture and boxes");
    double* out;
    nb::object angles = new_array(count, 1, 1, out);
    {
        nb::gil_scoped_release unlocked;
        active.load()->of<T>().angles(image, boxes, count, direction, out);
    }
    return angles;
}

void bind_enums(nb::module_& module) {
    const auto bind = [&](const char* name, const char* names) {
        module.attr(name) = nb::tuple(nb::str(names).attr("split")(", "));
    };
    bind("METHODS", kMethodNames), bind("OVERLAPS", kOverlapNames), bind("DECAYS", kDecayNames);
    bind("DIRECTIONS", kDirectionNames), bind("GEOMETRIES", kGeometryNames);
    bind("SCOPES", kScopeNames), bind("CONTENTS", kContentNames), bind("CODINGS", kCodingNames);
    bind("ACTIVATIONS", kActivationNames), bind("PADDINGS", kPaddingNames), bind("NUMBERS", kNumberNames);
    bind("FEATURES", kFeatureNames);
}

void bind_instruction_sets(nb::module_& module) {
    active = supported_kernels().front();
    module.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const Kernels* kernels : supported_kernels()) names.push_back(kernels->name);
        return names;
    });
    module.def("instruction_set", [] { return active.load()->name; });
    module.def("use_instruction_set", [](const std::string& name) {
        for (const Kernels* kernels : supported_kernels())
            if (name == kernels->name) active = kernels;
    });
}

}  // namespace
}  // namespace boxsieve

NB_MODULE(_core, module) {
    using namespace boxsieve;
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    nb::set_leak_warnings(false);  // cached programs live until the interpreter ends

    watch_signals();
    bind_enums(module);
    bind_instruction_sets(module);
    box_formats::bind(module);
    heads::bind(module, active);
    masks::bind(module);
    tuning::bind(module, active);
    nb::class_<Program>(module, "Program").def("__init__", make_program);
    module.def("run", run);
    module.def("run_many", run_many);
    module.def(
        "overlaps",
        [](nb::handle a, nb::handle b, int kind, double beta, int geometry) {
            const bool doubles = holds_doubles(a) || Geometry(geometry) == Geometry::mask;
            return (doubles ? overlaps_as<double> : overlaps_as<float>)(Geometry(geometry), a, b,
                                                                        Overlap(kind), beta);
        },
        "a"_a.none(), "b"_a.none(), "kind"_a, "beta"_a, "geometry"_a = 0);
    module.def("angles", [](nb::handle image, nb::handle boxes, int direction) {
        return (holds_doubles(boxes) ? angles_as<double> : angles_as<float>)(image, boxes,
                                                                             Direction(direction));
    });
}
