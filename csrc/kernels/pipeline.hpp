// Runs a program's steps on one picture and collects the result.
#pragma once

#include "check.hpp"
#include "cluster.hpp"
#include "ellipse.hpp"
#include "fuse.hpp"
#include "hard.hpp"
#include "matrix.hpp"
#include "rescore.hpp"
#include "rowwise.hpp"
#include "shapes.hpp"
#include "soft.hpp"
#include "stitch.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape>
void run_moving_step(Scene<Shape>& scene, const Step& step) {
    if constexpr (Shape::kGeometry == Geometry::mask)
        throw std::invalid_argument("masks can't go through a method that moves or averages boxes");
    else if (step.method == Method::calibrate) calibrate(scene, step);
    else if (step.method == Method::weighted) hard_nms<true>(scene, step);
    else if (step.method == Method::cluster) cluster_nms(scene, step);
    else if (step.method == Method::fuse) fuse_boxes(scene, step);
    else run_fitted(scene, step);
}

template <class Shape>
void run_step(Scene<Shape>& scene, const Step& step) {
    switch (step.method) {
        case Method::score_filter: return drop_low_scores(scene, step.settings[0]);
        case Method::top_k: return keep_best(scene, step.limit);
        case Method::hard: return hard_nms<false>(scene, step);
        case Method::soft: return soft_nms(scene, step);
        case Method::ellipse: return ellipse_nms(scene, step);
        case Method::matrix: return matrix_nms(scene, step);
        case Method::stitch: return stitch(scene, step);
        case Method::rescore: return run_fitted(scene, step);
        case Method::cluster:
            if (!(step.option & kWeighted)) return cluster_nms(scene, step);
            [[fallthrough]];
        case Method::calibrate:
        case Method::weighted:
        case Method::fuse:
        case Method::refine: return run_moving_step(scene, step);
    }
}

// Whatever a step drops or rescores is put down to its stage, whether or not it names a box.
template <class Shape, class T = NumberOf<Shape>>
void run_traced_step(Scene<Shape>& scene, const Step& step) {
    Trace<T>& trace = *scene.trace;
    trace.current_stage = step.stage;
    const std::vector<u32> before(scene.rows, scene.rows + scene.count);
    const std::vector<T> scores(scene.scores, scene.scores + scene.input.count);
    run_step(scene, step);
    Arena::Scope scope(scene.arena);
    std::uint8_t* stayed = scene.no_rows();
    for (u32 i = 0; i < scene.count; ++i) stayed[scene.rows[i]] = 1;
    for (u32 row : before)
        if (!stayed[row] || scene.scores[row] != scores[row]) trace.stage[row] = step.stage;
}

template <class Value, class T, class ValueOf>
Column<Value> column(const Result<T>& result, std::size_t count, ValueOf value_of) {
    Column<Value> values = result.template new_column<Value>(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = value_of(i);
    return values;
}

template <class Shape>
bool is_joined_mask(const Scene<Shape>& scene, u32 row) {
    if constexpr (Shape::kGeometry == Geometry::mask)
        return scene.boxes[row].bits != scene.candidates[row].bits;
    return false;
}

template <class T>
void collect_masks(const Scene<MaskShape<T>>& scene, Result<T>& result) {
    const u32 *rows = scene.rows, *end = rows + scene.count;
    if (std::none_of(rows, end, [&](u32 row) { return is_joined_mask(scene, row); })) return;
    result.mask_size = {scene.input.masks->height, scene.input.masks->width};
    for (; rows < end; ++rows) result.masks.push_back(runs_of(*scene.boxes[*rows].bits, result.mask_size));
}

template <class Shape, class T>
void collect(const Scene<Shape>& scene, Want want, Result<T>& result) {
    const u32 *rows = scene.rows, count = result.count = scene.count;
    result.indices = column<std::int64_t>(result, count, [=](std::size_t i) { return rows[i]; });
    if (want == Want::indices) return;
    result.scores = column<T>(result, count, [&](std::size_t i) { return scene.scores[rows[i]]; });
    if (want == Want::scores) return;
    result.labels = column<std::int64_t>(result, count, [&](std::size_t i) { return scene.label(rows[i]); });
    constexpr bool kRotated = Shape::kGeometry == Geometry::rotated;
    // Masks carry the boxes that came with them.
    const auto carries_box = [&](u32 row) {
        return Shape::kGeometry == Geometry::mask && scene.input.boxes && !is_joined_mask(scene, row);
    };
    result.boxes = result.template new_column<T>(4 * std::size_t{count});
    if (kRotated) result.rotated = result.template new_column<T>(5 * std::size_t{count});
    for (u32 i = 0; i < count; ++i) {
        const Shape& shape = scene.boxes[rows[i]];
        (carries_box(rows[i]) ? Box<T>::at(scene.input.boxes, rows[i]) : shape.tight_bounds())
            .put(result.boxes.get(), i);
        if (kRotated) shape.put(result.rotated.get(), i);
    }
    if constexpr (Shape::kGeometry == Geometry::mask) collect_masks(scene, result);
    if (want == Want::detections) return;
    result.last_scores = column<T>(result, scene.input.count, [&](std::size_t i) { return scene.scores[i]; });
    T* last = new T[numbers_in(Shape::kGeometry) * scene.input.count];
    result.last_boxes.reset(last);
    for (u32 row = 0; row < scene.input.count; ++row)
        if (carries_box(row)) Box<T>::at(scene.input.boxes, row).put(last, row);
        else scene.boxes[row].put(last, row);
}

template <class Shape, class T>
void run_steps(const Program& program, const Picture<T>& picture, Want want, Result<T>& result) {
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    arena.expect(std::size_t{picture.count} * 5 * sizeof(Shape));
    Trace<T> trace{};
    const bool traced = want == Want::explanation;
    if (traced) {
        const auto nobody = [](std::size_t) { return -1; };
        result.stage = column<std::int64_t>(result, picture.count, nobody);
        result.by = column<std::int64_t>(result, picture.count, nobody);
        result.part_of = column<std::int64_t>(result, picture.count, nobody);
        result.overlap =
            column<T>(result, picture.count, [](std::size_t) { return std::numeric_limits<T>::quiet_NaN(); });
        trace = {result.stage.get(), result.by.get(), result.part_of.get(), result.overlap.get(), 0};
    }
    Scene<Shape> scene(arena, picture, Shape::read(arena, picture), traced ? &trace : nullptr);
    Scope shown = Scope::all;
    const auto show = [&](Scope wanted) {
        if (std::exchange(shown, wanted) != wanted)
            scene.show_only([&](u32 row) { return program.includes(wanted, scene.label(row)); });
    };
    for (const Step& step : program.steps) {
        arena.spend(1 + scene.count / kLanes);
        show(step.scope);
        if (traced) run_traced_step(scene, step);
        else run_step(scene, step);
    }
    show(Scope::all);
    scene.rank();
    collect(scene, want, result);
}

template <class T>
void run_program(const Program& program, const Picture<T>& picture, Want want, Result<T>& result) {
    result.refused = !is_sound(program, picture);
    if (result.refused) return;
    with_shape<T>(program.geometry,
                  [&](auto shape) { run_steps<decltype(shape)>(program, picture, want, result); });
}

}  // namespace boxsieve::BOXSIEVE_ISA
