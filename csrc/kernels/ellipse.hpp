// The second half of anisotropic NMS. Settings: along, across, score ratio, fixed angle.
// Option: where the direction comes from, unless the picture brings its own angles.
#pragma once

#include <optional>

#include "direction.hpp"
#include "field.hpp"
#include "scene.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// Calls dropped(block, lanes) for the live boxes with their centre in the ellipse and a score up to
// `ceiling`.
template <class Shape, class Dropped, class T = NumberOf<Shape>>
BOXSIEVE_INLINE void clear_ellipse(Field<Shape>& field, const Pack<T>* scores, T x, T y, T along, T across,
                                   double angle, T ceiling, Dropped&& dropped) {
    const T cos = angle == kRightAngle ? 0 : T(std::cos(angle)), sin = T(std::sin(angle));
    // The margin covers the rounding of the turned coordinates below.
    const T margin = (along + across) * T(1e-5);
    const Box<T> reach = Box<T>{x, y, x, y}.grown(std::abs(along * cos) + std::abs(across * sin) + margin,
                                                  std::abs(along * sin) + std::abs(across * cos) + margin);
    field.visit(
        reach, [&](u32 block, Lanes lanes) __attribute__((always_inline)) {
            const Pack<T> dx = field.block(block).centre_x() - x, dy = field.block(block).centre_y() - y;
            const Pack<T> p = (dx * cos + dy * sin) / along, q = (dy * cos - dx * sin) / across;
            lanes &= ((p * p + q * q <= T(1)) & (scores[block] <= ceiling)).lanes();
            dropped(block, lanes);
            return lanes;
        });
}

template <class Shape, class T = NumberOf<Shape>>
void ellipse_nms(Scene<Shape>& scene, const Step& step) {
    if (scene.count < 2) return;
    Arena::Scope scope(scene.arena);
    std::uint8_t* kept = scene.no_rows();
    const Picture<T>& input = scene.input;
    const Direction direction = Direction(step.option);
    std::optional<Compass> compass;
    if (!input.angles && input.image.pixels &&
        (direction == Direction::tensor || direction == Direction::gradient))
        compass.emplace(scene.arena, input.image, direction);
    scene.rank();
    scene.each_class(step, [&](const u32* rows, u32 count, std::int64_t label) {
        const T along = T(step.settings[0].of(label)), across = T(step.settings[1].of(label));
        const T score_ratio = T(step.settings[2].of(label));
        const double fixed_angle = step.settings[3].of(label);
        const T lowest_score = scene.scores[rows[count - 1]];
        Field<Shape> field(scene.arena, scene.boxes, rows, count, kScanLimit<T>);
        const Pack<T>* scores = field.gather(scene.arena, scene.scores);
        field.each_live([&](u32 slot) {
            const u32 keeper = field.row(slot);
            kept[keeper] = 1;
            const Shape box = field.box(slot);
            const T length = along * std::max(box.width(), box.height()),
                    breadth = across * std::min(box.width(), box.height());
            const T ceiling = score_ratio * scene.scores[keeper];
            if (!(length > 0 && breadth > 0) || ceiling < lowest_score) return true;
            const double angle = input.angles                    ? input.angles[keeper]
                                 : compass                       ? compass->angle(box)
                                 : direction == Direction::fixed ? fixed_angle
                                                                 : long_side_angle(box);
            clear_ellipse(field, scores, box.centre_x(), box.centre_y(), length, breadth, angle, ceiling,
                          [&](u32 block, Lanes lanes) {
                              if (!scene.trace || !lanes) return;
                              const Pack<T> u =
                                  OverlapTest<Shape>(Overlap::iou, 0)
                                      .overlaps(BlockOf<Shape>::filled_with(box), field.block(block), lanes);
                              each_bit(lanes, [&](u32 lane) {
                                  scene.trace->dropped(field.row(block, lane), keeper, u[lane]);
                              });
                          });
            return true;
        });
    });
    scene.keep(kept);
}

}  // namespace boxsieve::BOXSIEVE_ISA
