// The extension module. A function that can't take its arrays as they are returns None, or the
// position of the picture at fault, and backends/native.py converts them or words the error.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "../parallel.hpp"
#include "arrays.hpp"
#include "masks.hpp"
#include "tuning.hpp"

namespace boxsieve {
namespace {

using namespace nb::literals;

// A thread takes about as long to start as this many boxes take to suppress.
constexpr std::size_t kBoxesPerThread = 4096, kScoresPerThread = 1 << 18;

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
    new (self) Program(std::move(program));
}

// One picture's inputs: a tuple in the order of backends/inputs.py. Fields left off its end are None.
class Inputs {
public:
    enum Field { boxes, scores, labels, image, angles, models, image_size, shapes };

    explicit Inputs(nb::handle record) : record_(record.ptr()), size_(PyTuple_Size(record_)) {
        if (size_ < 0) throw nb::python_error();
    }
    nb::handle operator[](Field field) const {
        return field < size_ ? PyTuple_GetItem(record_, field) : Py_None;
    }

private:
    PyObject* record_;
    Py_ssize_t size_;
};

template <class T>
bool read_picture(const Inputs& given, Picture<T>& picture) {
    return read_boxes(given[Inputs::boxes], picture.boxes, picture.count) &&
           !given[Inputs::scores].is_none() &&
           read_column(given[Inputs::scores], picture.count, picture.scores) &&
           read_column(given[Inputs::labels], picture.count, picture.labels) &&
           read_image(given[Inputs::image], picture.image) &&
           read_column(given[Inputs::angles], picture.count, picture.angles) &&
           read_column(given[Inputs::models], picture.count, picture.models) &&
           read_size(given[Inputs::image_size], picture.image, picture.height, picture.width);
}

template <class T>
nb::object to_python(Result<T>& result, Want want, std::size_t candidates) {
    nb::object indices = to_array(result.indices, result.count);
    if (want == Want::indices) return indices;
    nb::object scores = to_array(result.scores, result.count);
    if (want == Want::scores) return nb::make_tuple(indices, scores);
    nb::object boxes = to_array(result.boxes, result.count, 4),
               labels = to_array(result.labels, result.count);
    if (want == Want::detections) return nb::make_tuple(boxes, scores, labels, indices);
    return nb::make_tuple(boxes, scores, labels, indices, to_array(result.stage, candidates),
                          to_array(result.by, candidates), to_array(result.overlap, candidates),
                          to_array(result.last_scores, candidates),
                          to_array(result.last_boxes, candidates, 4));
}

template <class T>
nb::object run_as(const Program& program, Want want, const Inputs& given) {
    Picture<T> picture;
    if (!read_picture(given, picture)) return nb::none();
    Result<T> result;
    {
        nb::gil_scoped_release unlocked;
        active.load()->of<T>().run(program, picture, want, result);
    }
    return result.refused ? nb::none() : to_python(result, want, picture.count);
}

nb::object run(const Program& program, int want, nb::handle record) {
    const Inputs given(record);
    return holds_doubles(given[Inputs::boxes]) ? run_as<double>(program, Want(want), given)
                                               : run_as<float>(program, Want(want), given);
}

// A picture of a batch, in whichever type its boxes have.
struct Job {
    bool doubles;
    Picture<float> single;
    Picture<double> twice;
    Result<float> single_result;
    Result<double> twice_result;
};

// Tuples, which no other thread can change, keep the arrays alive while the lock is released.
nb::object run_many(const Program& program, int want, nb::tuple pictures, std::size_t threads) {
    std::vector<Job> jobs(pictures.size());
    std::size_t work = 0;
    for (std::size_t index = 0; index < jobs.size(); ++index) {
        const Inputs given(pictures[index]);
        Job& job = jobs[index];
        job.doubles = holds_doubles(given[Inputs::boxes]);
        if (!(job.doubles ? read_picture(given, job.twice) : read_picture(given, job.single)))
            return nb::int_(index);
        work += job.single.count + job.twice.count + (given[Inputs::image].is_none() ? 0 : kBoxesPerThread);
    }
    {
        nb::gil_scoped_release unlocked;
        const Kernels& kernels = *active.load();
        in_parallel(jobs.size(), std::min(threads, work / kBoxesPerThread), [&](std::size_t index) {
            Job& job = jobs[index];
            if (job.doubles) kernels.twice.run(program, job.twice, Want(want), job.twice_result);
            else kernels.single.run(program, job.single, Want(want), job.single_result);
        });
    }
    nb::list results;
    for (Job& job : jobs) {
        if (job.single_result.refused || job.twice_result.refused) return nb::int_(results.size());
        results.append(job.doubles ? to_python(job.twice_result, Want(want), job.twice.count)
                                   : to_python(job.single_result, Want(want), job.single.count));
    }
    return results;
}

using Frame = std::tuple<double, double, double, double, double, double>;

template <class T>
Head<T> head_of(Layout layout, PyArrayObject* output, PyArrayObject* scores, std::size_t picture) {
    const std::size_t rows = PyArray_DIM(output, 1), columns = PyArray_DIM(output, 2);
    const T* data = static_cast<const T*>(PyArray_DATA(output)) + picture * rows * columns;
    Head<T> head{};
    head.boxes = data;
    head.centred = layout != Layout::separate;
    head.anchors_last = layout == Layout::yolov8;
    head.anchors = head.anchors_last ? columns : rows;
    head.box_stride = head.score_stride = head.anchors_last ? 1 : columns;
    if (layout == Layout::yolov5) {
        head.objectness = data + 4, head.scores = data + 5, head.classes = columns - 5;
    } else if (layout == Layout::yolov8) {
        head.scores = data + 4 * columns, head.classes = rows - 4;
    } else {
        head.score_stride = head.classes = PyArray_DIM(scores, 2);
        head.scores = static_cast<const T*>(PyArray_DATA(scores)) + picture * rows * head.classes;
    }
    return head;
}

// heads/ has checked the shapes against the layout.
template <class T>
nb::object run_heads_as(const Program& program, Layout layout, nb::handle output_object,
                        nb::handle scores_object, bool multi_label, double score_threshold,
                        const std::vector<Frame>& frames, nb::tuple images, std::size_t threads) {
    PyArrayObject *output = plain_array<T>(output_object, 3), *scores = plain_array<T>(scores_object, 3);
    if (!output || (layout == Layout::separate && !scores) ||
        frames.size() != std::size_t(PyArray_DIM(output, 0)))
        throw nb::type_error("the raw output is not a plain array with one frame for each picture");
    std::vector<Head<T>> heads;
    std::size_t work = 0;
    for (const Frame& frame : frames) {
        Head<T> head = head_of<T>(layout, output, scores, heads.size());
        head.multi_label = multi_label, head.score_threshold = score_threshold;
        std::tie(head.pad_x, head.pad_y, head.scale_x, head.scale_y, head.width, head.height) = frame;
        if (images.size() > heads.size() && !read_image(images[heads.size()], head.image))
            throw nb::type_error("a picture is not a plain array");
        work += head.anchors * (head.classes + 32);
        heads.push_back(head);
    }
    std::vector<Result<T>> found(heads.size());
    {
        nb::gil_scoped_release unlocked;
        const auto run_head = active.load()->of<T>().run_head;
        in_parallel(heads.size(), std::min(threads, work / kScoresPerThread),
                    [&](std::size_t index) { run_head(program, heads[index], found[index]); });
    }
    nb::list results;
    for (Result<T>& result : found) {
        if (result.refused) return nb::int_(results.size());
        results.append(to_python(result, Want::detections, 0));
    }
    return results;
}

nb::object run_heads(const Program& program, int layout, nb::handle output, nb::handle scores,
                     bool multi_label, double score_threshold, const std::vector<Frame>& frames,
                     nb::tuple images, std::size_t threads) {
    return (holds_doubles(output) ? run_heads_as<double>
                                  : run_heads_as<float>)(program, Layout(layout), output, scores, multi_label,
                                                         score_threshold, frames, images, threads);
}

template <class T>
nb::object overlaps_as(nb::handle first, nb::handle second, Overlap kind, double beta) {
    const T *a, *b;
    std::uint32_t rows, columns;
    if (!read_boxes(first, a, rows) || !read_boxes(second, b, columns))
        throw nb::type_error("not plain boxes");
    T* out;
    nb::object matrix = new_array(rows, columns, 2, out);
    {
        nb::gil_scoped_release unlocked;
        active.load()->of<T>().overlaps(a, rows, b, columns, kind, beta, out);
    }
    return matrix;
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
    bind("LAYOUTS", kLayoutNames), bind("SCOPES", kScopeNames);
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

    bind_enums(module);
    bind_instruction_sets(module);
    masks::bind(module);
    tuning::bind(module, active);
    nb::class_<Program>(module, "Program").def("__init__", make_program);
    module.def("run", run);
    module.def("run_many", run_many);
    module.def("run_heads", run_heads, "program"_a, "layout"_a, "output"_a, "scores"_a.none(),
               "multi_label"_a, "score_threshold"_a, "frames"_a, "images"_a, "threads"_a);
    module.def("overlaps", [](nb::handle a, nb::handle b, int kind, double beta) {
        return (holds_doubles(a) ? overlaps_as<double> : overlaps_as<float>)(a, b, Overlap(kind), beta);
    });
    module.def("angles", [](nb::handle image, nb::handle boxes, int direction) {
        return (holds_doubles(boxes) ? angles_as<double> : angles_as<float>)(image, boxes,
                                                                             Direction(direction));
    });
}
