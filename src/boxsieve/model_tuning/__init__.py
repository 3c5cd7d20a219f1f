"""From a model and labelled pictures to a folder with its recipe, a report and a better model."""

from boxsieve.model_tuning.tuner import TunedModel, tune_model

__all__ = ["TunedModel", "tune_model"]
