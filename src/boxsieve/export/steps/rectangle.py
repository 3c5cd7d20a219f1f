"""The area that two rotated rectangles share, as csrc/shapes/rectangle.hpp computes it."""

from collections.abc import Mapping

from boxsieve.export.graph import Tensor

Rectangle = Mapping[str, Tensor]

_LEAST = 1e-18


class InHostFrame:
    """One rectangle in the frame of another, its host, with the upright box around it there."""

    def __init__(self, host: Rectangle, guest: Rectangle) -> None:
        self.a, self.b = host["half_width"], host["half_height"]
        self.p, self.q = guest["half_width"], guest["half_height"]
        dx, dy = guest["x"] - host["x"], guest["y"] - host["y"]
        cos = host["cos"] * guest["cos"] + host["sin"] * guest["sin"]
        sin = host["cos"] * guest["sin"] - host["sin"] * guest["cos"]
        # Mirroring the pair and giving the guest half a turn change no area, and clear both signs.
        mirror = 1 - 2 * (cos * sin < 0).to(cos.dtype)
        self.x = dx * host["cos"] + dy * host["sin"]
        self.y = (dy * host["cos"] - dx * host["sin"]) * mirror
        self.cos = cos.abs().at_least(sin.equals(0).to(cos.dtype)).at_most(1)
        self.sin = sin.abs().at_least(cos.equals(0).to(cos.dtype)).at_most(1)
        self._axes = (
            (self.a, self.p * self.cos + self.q * self.sin, self.x.abs()),
            (self.b, self.p * self.sin + self.q * self.cos, self.y.abs()),
        )

    def shared_at_most(self) -> Tensor:
        """What the host shares with the box around the guest."""
        width, height = (
            (half + reach - apart).clip(0, half.at_most(reach) * 2)
            for half, reach, apart in self._axes
        )
        return width * height

    def overhang(self) -> Tensor:
        """At most 0 if the guest lies within the host."""
        x, y = (apart + reach - half for half, reach, apart in self._axes)
        return x.at_least(y)

    def joint_sides(self) -> list[Tensor]:
        """Those of the box around both."""
        return [
            (half + reach + apart).at_least(half.at_least(reach) * 2)
            for half, reach, apart in self._axes
        ]

    def integral(self) -> Tensor:
        """The shared area is the integral of clamp(x, -a, a) d clamp(y, -b, b) around the guest."""
        x, y, p, q, cos, sin = self.x, self.y, self.p, self.q, self.cos, self.sin
        per_cos, per_sin, mirrored = 1 / cos.at_least(_LEAST), 1 / sin.at_least(_LEAST), 0 - x
        along = self._edge(x + q * sin, y - q * cos, p, cos, per_cos, per_sin)
        along -= self._edge(x - q * sin, y + q * cos, p, cos, per_cos, per_sin)
        across = self._edge(mirrored + p * cos, y - p * sin, q, sin, per_sin, per_cos)
        across -= self._edge(mirrored - p * cos, y + p * sin, q, sin, per_sin, per_cos)
        return along * sin + across * cos

    def _edge(
        self, x: Tensor, y: Tensor, half: Tensor, dx: Tensor, per_dx: Tensor, per_dy: Tensor
    ) -> Tensor:
        """One edge's part. It has its middle at (x, y), and both rise along it."""
        a, b, back = self.a, self.b, 0 - half
        start, end = (((side - y) * per_dy).clip(back, half) for side in (0 - b, b))
        enters, leaves = (((side - x) * per_dx).clip(start, end) for side in (0 - a, a))
        beside = a * ((end - leaves) - (enters - start))
        return beside + (leaves - enters) * (x + dx * ((enters + leaves) * 0.5))


def shared_area(a: Rectangle, b: Rectangle) -> Tensor:
    first, second = InHostFrame(a, b), InHostFrame(b, a)
    most = first.shared_at_most().at_most(second.shared_at_most())
    crossing = first.cos.at_most(first.sin).at_most(first.overhang().at_most(second.overhang()))
    # For parallel or nested rectangles, the bound is exact.
    return first.integral().clip(most.only(~(crossing > 0)), most)
