"""Replaces one method of one object, which can still be copied, pickled and saved."""

from functools import wraps
from typing import Any

from boxsieve.interop.stand_in import StandIn


class Hook:
    """Is called in place of ``method``, with the object, the original function and the rest."""

    method: str

    def __init__(self, stand_in: StandIn) -> None:
        self.stand_in = stand_in

    @classmethod
    def install(cls, target: Any, stand_in: StandIn | None) -> StandIn | None:
        """Returns the stand-in that was there before. None restores the method."""
        base, before = getattr(type(target), "_boxsieve", (type(target), None))
        target.__class__ = base if stand_in is None else _hooked(base, cls(stand_in))
        return before and before.stand_in


def hook_of(target: Any) -> Any:
    return getattr(type(target), "_boxsieve", (None, None))[1]


def _hooked(base: type, hook: Any) -> type:
    """A subclass, since an attribute would be saved with the object's settings."""
    original = getattr(base, hook.method)

    @wraps(original)
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return hook(self, original, *arguments, **options)

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _blank, (base, hook), self.__getstate__()

    members = {hook.method: method, "__reduce_ex__": reduce, "_boxsieve": (base, hook)}
    return type(base.__name__, (base,), members | {"__module__": base.__module__})


def _blank(base: type, hook: Hook) -> Any:
    return object.__new__(_hooked(base, hook))
