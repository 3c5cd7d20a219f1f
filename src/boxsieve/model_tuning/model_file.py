"""The file that a model came from, and its copy with a recipe at the end."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from boxsieve.errors import InputError
from boxsieve.inference import Model, Views
from boxsieve.inference.runner import Runner
from boxsieve.models import OnnxNetwork
from boxsieve.recipe import Recipe

_ULTRALYTICS_IOU = 0.7  # in its predict and val


class ModelFile:
    """An ONNX file, or a checkpoint of ``train``.

    Attributes:
        files: It, and those that hold its weights.
        can_export: The packages for that are installed.
    """

    def __init__(self, model: Model, path: Path) -> None:
        self._model, self.path = model, path
        self.is_onnx = isinstance(model.network, OnnxNetwork)
        self.can_export = self.is_onnx or all(map(find_spec, ("onnx", "onnxruntime", "onnxscript")))
        self.files = [path]
        if self.is_onnx:
            from boxsieve.export.host import Host

            self.files = Host(path).files

    @classmethod
    def of(cls, model: Runner) -> "ModelFile | None":
        if not isinstance(model, Model) or model.file is None:
            return None
        network, path, modified = model.file
        if network is not model.network:
            return None
        if path.stat().st_mtime_ns != modified:
            raise InputError(f"{path}: it has changed since it was loaded; load it again")
        return cls(model, path)

    def holds(self, recipe: Recipe, views: Views) -> bool:
        """Whether the copy can do all that the recipe and the views do."""
        return recipe.geometry != "mask" and not views.tile and not (views.mirror and self.is_onnx)

    def export(self, recipe: Recipe, views: Views, names: Mapping[int, str], path: Path) -> None:
        """The copy gives the whole ranking, so that it has the AP that was measured."""
        from boxsieve.export import append_recipe
        from boxsieve.export.detector import export_detector

        model = self._model
        if not isinstance(model.network, OnnxNetwork):
            export_detector(model, recipe, path, views.mirror, self.files)
            return
        layout = model.layout
        if names and not layout.names:  # it takes those of the truth
            columns = range(model.network.class_count(layout))
            layout = layout.replace(names=[names.get(column, str(column)) for column in columns])
        append_recipe(
            self.path,
            recipe,
            path,
            layout=layout,
            score_threshold=model.score_threshold,
            multi_label=model.multi_label,
            whole_ranking=True,
        )


def usual_baseline(model: Runner) -> float | str:
    """What the model's users run today."""
    if not any(stage.is_method for stage in model.usual_recipe.stages):
        return "none"
    network = getattr(model, "network", None)
    is_ultralytics = isinstance(network, OnnxNetwork) and network.author == "Ultralytics"
    return _ULTRALYTICS_IOU if is_ultralytics else 0.5
