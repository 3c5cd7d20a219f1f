// Runs a program's steps on one picture and collects the result.
#pragma once

#include "check.hpp"
#include "cluster.hpp"
#include "ellipse.hpp"
#include "fuse.hpp"
#include "hard.hpp"
#include "head.hpp"
#include "matrix.hpp"
#include "rescore.hpp"
#include "rowwise.hpp"
#include "soft.hpp"

namespace boxsieve::BOXSIEVE_ISA {

template <class Shape>
void run_step(Scene<Shape>& scene, const Step& step) {
    switch (step.method) {
        case Method::score_filter: return drop_low_scores(scene, step.settings[0]);
        case Method::top_k: return keep_best(scene, step.limit);
        case Method::calibrate: return calibrate(scene, step);
        case Method::hard: return hard_nms<false>(scene, step);
        case Method::weighted: return hard_nms<true>(scene, step);
        case Method::soft: return soft_nms(scene, step);
        case Method::ellipse: return ellipse_nms(scene, step);
        case Method::cluster: return cluster_nms(scene, step);
        case Method::matrix: return matrix_nms(scene, step);
        case Method::fuse: return fuse_boxes(scene, step);
        case Method::refine: return refine(scene, step);
        case Method::rescore: return rescore(scene, step);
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

template <class Value, class ValueOf>
Column<Value> column(std::size_t count, ValueOf value_of) {
    Column<Value> values(new Value[count]);
    for (std::size_t i = 0; i < count; ++i) values[i] = value_of(i);
    return values;
}

template <class Shape, class T>
void collect(const Scene<Shape>& scene, Want want, Result<T>& result) {
    const u32 *rows = scene.rows, count = result.count = scene.count;
    result.indices = column<std::int64_t>(count, [=](std::size_t i) { return rows[i]; });
    if (want == Want::indices) return;
    result.scores = column<T>(count, [&](std::size_t i) { return scene.scores[rows[i]]; });
    if (want == Want::scores) return;
    result.labels = column<std::int64_t>(count, [&](std::size_t i) { return scene.label(rows[i]); });
    result.boxes.reset(new T[4 * std::size_t{count}]);
    for (u32 i = 0; i < count; ++i) scene.boxes[rows[i]].put(result.boxes.get(), i);
    if (want == Want::detections) return;
    result.last_scores = column<T>(scene.input.count, [&](std::size_t i) { return scene.scores[i]; });
    result.last_boxes.reset(new T[4 * std::size_t{scene.input.count}]);
    for (u32 row = 0; row < scene.input.count; ++row) scene.boxes[row].put(result.last_boxes.get(), row);
}

template <class T>
void run_program(const Program& program, const Picture<T>& picture, Want want, Result<T>& result) {
    result.refused = !is_sound(program, picture);
    if (result.refused) return;
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    arena.expect(std::size_t{picture.count} * 20 * sizeof(T));
    Trace<T> trace{};
    const bool traced = want == Want::explanation;
    if (traced) {
        const auto nobody = [](std::size_t) { return -1; };
        result.stage = column<std::int64_t>(picture.count, nobody);
        result.by = column<std::int64_t>(picture.count, nobody);
        result.overlap =
            column<T>(picture.count, [](std::size_t) { return std::numeric_limits<T>::quiet_NaN(); });
        trace = {result.stage.get(), result.by.get(), result.overlap.get(), 0};
    }
    Scene<Box<T>> scene(arena, picture, Box<T>::list(picture.boxes), traced ? &trace : nullptr);
    Scope shown = Scope::all;
    const auto show = [&](Scope wanted) {
        if (std::exchange(shown, wanted) != wanted)
            scene.show_only([&](u32 row) { return program.includes(wanted, scene.label(row)); });
    };
    for (const Step& step : program.steps) {
        show(step.scope);
        if (traced) run_traced_step(scene, step);
        else run_step(scene, step);
    }
    show(Scope::all);
    scene.rank();
    collect(scene, want, result);
}

template <class T>
void run_on_head(const Program& program, const Head<T>& head, Result<T>& result) {
    Arena& arena = Arena::of_this_thread();
    Arena::Scope scope(arena);
    HeadDecoder<T> decoder(arena, head);
    result.refused = !decoder.decode();
    if (result.refused) return;
    run_program(program, decoder.candidates(), Want::detections, result);
    for (u32 i = 0; i < result.count; ++i) result.indices[i] = decoder.anchors()[result.indices[i]];
    if (head.width > 0)
        for (u32 i = 0; i < result.count; ++i)  // a stage may have moved it
            decoder.clipped(Box<T>::at(result.boxes.get(), i)).put(result.boxes.get(), i);
}

}  // namespace boxsieve::BOXSIEVE_ISA
