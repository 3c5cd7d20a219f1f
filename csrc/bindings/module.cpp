// The extension module. A function that can't take its arrays as they are returns None, or the
// position of the picture at fault, and backends/native.py converts them or words the error.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <optional>

#include "../validate.hpp"
#include "arrays.hpp"
#include "batch.hpp"
#include "box_formats.hpp"
#include "heads.hpp"
#include "inputs.hpp"
#include "masks.hpp"
#include "results.hpp"
#include "signals.hpp"
#include "tuning.hpp"

namespace boxsieve {
namespace {

using namespace nb::literals;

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
    module.def("run_many",
               [](const Program& program, nb::tuple pictures, std::size_t threads, nb::handle make) {
                   return batch::run_many(*active.load(), program, pictures, threads, make);
               });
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
