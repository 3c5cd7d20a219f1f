"""The recipes that the search tries, read from the stages' own declarations."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.trial import BaseTrial
from scipy.stats import qmc

from boxsieve.recipe import STAGES, Setting, Stage, Stitch, settings_of
from boxsieve.tune.tuning_set import Stages, TuningSet

# Fusion needs several models, and the ellipse of anisotropic NMS is fitted, not searched.
_METHODS = {
    name: stage
    for name, stage in STAGES.items()
    if stage.is_method and name not in ("fuse", "anisotropic", "stitch")
}
NOTHING = "none"
_DEFAULT_SHARE = 0.6  # of the survey's draws for a choice or a flag


def methods_for(data: TuningSet) -> dict[str, type[Stage]]:
    """Those that take the candidates' shapes."""
    return {name: kind for name, kind in _METHODS.items() if data.takes(kind())}


def numeric_settings(kind: type) -> list[Setting]:
    """The settings that declare a range to search."""
    return [setting for setting in settings_of(kind) if setting.search is not None]


def active_settings(stage: Stage) -> list[Setting]:
    """The numeric settings that have an effect with the stage's options as they are."""
    return [each for each in numeric_settings(type(stage)) if each.name not in stage.idle_settings]


def value_at(setting: Setting, position: float) -> float:
    """The value at a position from 0 to 1 in the setting's range."""
    assert setting.search is not None
    low, high = setting.search
    value = low * (high / low) ** position if setting.log else low + (high - low) * position
    return min(max(rounded(value), low), high)


def rounded(value: float, digits: int = 3) -> float:
    """Recipes are for people to read, and further digits are noise."""
    return float(f"{value:.{digits}g}")


class Space:
    """One method, or two in a row, with their settings. With tiles, the first is stitching."""

    def __init__(self, data: TuningSet, seed: int) -> None:
        self.data = data
        self.methods = methods_for(data)
        self.firsts = {Stitch.name: Stitch} if data.tiled else self.methods
        self.seed = seed

    def stages(self, trial: BaseTrial) -> Stages:
        """Ask the trial for a recipe."""
        first = trial.suggest_categorical("first", list(self.firsts))
        second = trial.suggest_categorical("second", [NOTHING, *self.methods])
        places = (("first", first), ("second", second))
        return tuple(self._stage(trial, place, name) for place, name in places if name != NOTHING)

    def survey_point(self, index: int) -> dict[str, Any]:
        """Parameters that cover the space evenly, whatever the labels say.

        Each method has its turn, and then a pair of methods. The first round is at the defaults.
        """
        names = list(self.methods)
        round_, turn = divmod(index, len(names) + 1)
        if self.data.tiled:
            first = self._surveyed("first", Stitch.name, index if round_ else 0)
            if not turn:
                return first | {"second": NOTHING}
            return first | self._surveyed("second", names[turn - 1], round_)
        if turn < len(names):
            return {"second": NOTHING} | self._surveyed("first", names[turn], round_)
        rng = np.random.default_rng([self.seed, round_])
        parameters: dict[str, Any] = {}
        for place, name in zip(("first", "second"), rng.permutation(names).tolist(), strict=False):
            parameters |= self._parameters(place, name, rng.random(len(self._settings(name))))
        return parameters

    def _stage(self, trial: BaseTrial, place: str, name: str) -> Stage:
        def ask(settings: list[Setting]) -> dict[str, Any]:
            return {s.name: _suggest(trial, f"{place}.{name}.{s.name}", s) for s in settings}

        stage = STAGES[name](**ask(self._options(name)))
        return replace(stage, **ask(active_settings(stage)))

    def _settings(self, name: str) -> list[Setting]:
        return numeric_settings(STAGES[name]) + self._options(name)

    def _options(self, name: str) -> list[Setting]:
        kind: type = STAGES[name]
        return [
            replace(setting, choices=self._possible(kind, setting))
            for setting in settings_of(kind)
            if setting.kind in ("choice", "flag")
            and (len(self.data.classes) > 1 or setting.name != "across_classes")
            and len(self._possible(kind, setting)) > 1
        ]

    def _possible(self, kind: type, setting: Setting) -> tuple[Any, ...]:
        """The values of a choice or a flag that work with the candidates' shapes."""
        values = (False, True) if setting.kind == "flag" else setting.choices
        return tuple(each for each in values if self.data.takes(kind(**{setting.name: each})))

    def _surveyed(self, place: str, name: str, index: int) -> dict[str, Any]:
        """The method at a point of an even spread over its settings; at 0, its defaults."""
        spread = qmc.Halton(len(self._settings(name)), seed=self.seed)
        point = spread.fast_forward(index).random(1)[0] if index else None
        return self._parameters(place, name, point)

    def _parameters(
        self, place: str, name: str, point: NDArray[np.float64] | None
    ) -> dict[str, Any]:
        parameters: dict[str, Any] = {place: name}
        for axis, setting in enumerate(self._settings(name)):
            value = setting.default
            if point is not None and setting.search is not None:
                value = value_at(setting, point[axis])
            elif point is not None and point[axis] > _DEFAULT_SHARE:
                others = [option for option in setting.choices if option != setting.default]
                share = (point[axis] - _DEFAULT_SHARE) / (1 - _DEFAULT_SHARE)
                value = others[int(share * len(others))]
            parameters[f"{place}.{name}.{setting.name}"] = value
        return parameters


def _suggest(trial: BaseTrial, key: str, setting: Setting) -> Any:
    if setting.search is None:
        return trial.suggest_categorical(key, setting.choices)
    return rounded(trial.suggest_float(key, *setting.search, log=setting.log))
