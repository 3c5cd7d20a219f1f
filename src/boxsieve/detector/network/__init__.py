"""The network: a backbone, a neck and three anchor heads."""

from boxsieve.detector.network.detector import Detector

__all__ = ["Detector"]
