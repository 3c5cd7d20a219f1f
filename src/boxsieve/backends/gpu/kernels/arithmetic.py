"""Overlaps and the exponential, rounded as in the core. A box is a tuple that broadcasts."""

import triton
import triton.language as tl


@triton.jit
def divided(part: tl.tensor, whole: tl.tensor) -> tl.tensor:
    """Triton's own float32 division is approximate."""
    return tl.div_rn(part, whole) if part.dtype == tl.float32 else part / whole


@triton.jit
def ratio(part: tl.tensor, whole: tl.tensor) -> tl.tensor:
    """0 / 0 is 0. Zeros are kept from the division, which has a slow path for rare operands."""
    usable = (part > 0) & (whole > 0)
    return tl.where(usable, divided(tl.where(usable, part, 1), tl.where(usable, whole, 1)), 0)


@triton.jit
def area(box: tl.tuple) -> tl.tensor:
    return (box[2] - box[0]) * (box[3] - box[1])


@triton.jit
def centre(box: tl.tuple) -> tl.tuple:
    return (box[0] + box[2]) * 0.5, (box[1] + box[3]) * 0.5


@triton.jit
def intersection(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    width = tl.maximum(tl.minimum(a[2], b[2]) - tl.maximum(a[0], b[0]), 0)
    return width * tl.maximum(tl.minimum(a[3], b[3]) - tl.maximum(a[1], b[1]), 0)


@triton.jit
def hull_sides(a: tl.tuple, b: tl.tuple) -> tl.tuple:
    width = tl.maximum(a[2], b[2]) - tl.minimum(a[0], b[0])
    return width, tl.maximum(a[3], b[3]) - tl.minimum(a[1], b[1])


@triton.jit
def iou(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    shared = intersection(a, b)
    return ratio(shared, area(a) + area(b) - shared)


@triton.jit
def ios(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    return ratio(intersection(a, b), tl.minimum(area(a), area(b)))


@triton.jit
def giou(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    width, height = hull_sides(a, b)
    hull = width * height
    both = area(a) + area(b) - intersection(a, b)
    return iou(a, b) - tl.where(hull > 0, ratio(hull - both, hull), 1)


@triton.jit
def centre_distance(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    ax, ay = centre(a)
    bx, by = centre(b)
    width, height = hull_sides(a, b)
    return ratio((ax - bx) * (ax - bx) + (ay - by) * (ay - by), width * width + height * height)


@triton.jit
def ciou(a: tl.tuple, b: tl.tuple, turn: tl.tensor) -> tl.tensor:
    """``turn`` is the difference of the boxes' aspect angles."""
    u = iou(a, b)
    v = turn * turn * 0.405284734569351085775  # 4 / pi^2
    return u - centre_distance(a, b) - ratio(v, (1 - u) + v) * v


@triton.jit
def power(base: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    """Through float64, since Triton's float32 exp and log are approximate."""
    logarithm = tl.log(tl.where(base > 0, base, 1).to(tl.float64))
    raised = tl.exp(logarithm * exponent.to(tl.float64)).to(base.dtype)
    return tl.where(exponent == 1, base, tl.where(base > 0, raised, 0))


@triton.jit
def exp_of_negative(x: tl.tensor) -> tl.tensor:
    """csrc/kernels/exp.hpp, term by term."""
    if x.dtype == tl.float32:
        in_range = x >= -87
        x = tl.maximum(x, -87)
        biased = x * 1.44269504088896340736 + (3.0 * 2**22 + 127)
        whole = biased - (3.0 * 2**22 + 127)
        scale = (biased.to(tl.int32, bitcast=True) << 23).to(tl.float32, bitcast=True)
        r = (x - whole * 0.693359375) - whole * -2.12194440e-4
    else:
        in_range = x >= -708
        x = tl.maximum(x, -708)
        biased = x * 1.44269504088896340736 + (3.0 * 2**51 + 1023)
        whole = biased - (3.0 * 2**51 + 1023)
        scale = (biased.to(tl.int64, bitcast=True) << 52).to(tl.float64, bitcast=True)
        r = (x - whole * 0.693147180369123816490) - whole * 1.90821492927058770002e-10
    r2 = r * r
    high = r * (1 / 5040) + 1 / 720
    if x.dtype == tl.float64:
        highest = (r * (1 / 39916800) + 1 / 3628800) + r2 * (r * (1 / 6227020800) + 1 / 479001600)
        high = high + r2 * ((r * (1 / 362880) + 1 / 40320) + r2 * highest)
    low = r + r2 * (r * (1 / 6) + 0.5)
    rest = (r2 * r2) * ((r * (1 / 120) + 1 / 24) + r2 * high)
    return tl.where(in_range, ((low + rest) + 1) * scale, 0)
