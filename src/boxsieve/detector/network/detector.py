"""The whole network."""

import torch
from torch import Tensor, nn

from boxsieve.detector.card import Card
from boxsieve.detector.network.backbones import YOLO_SIZES, CSPBackbone, TimmBackbone
from boxsieve.detector.network.head import Head
from boxsieve.detector.network.neck import Neck
from boxsieve.detector.network.silhouette import Silhouette, snap

_LIGHTEST_NECK = (64, 96, 128)


class Detector(nn.Module):
    """YOLOv5, or its neck and heads on a timm backbone.

    Args:
        card: The architecture, the classes and the anchors.
        pretrained: Download ImageNet weights for a timm backbone.
    """

    def __init__(self, card: Card, *, pretrained: bool = False) -> None:
        super().__init__()
        self.card = card
        self.backbone: CSPBackbone | TimmBackbone
        if card.architecture in YOLO_SIZES:
            width, depth = YOLO_SIZES[card.architecture]
            self.backbone = CSPBackbone(width, depth)
            channels: tuple[int, ...] = self.backbone.channels
        else:
            self.backbone, depth = TimmBackbone(card.architecture, pretrained), 1
            growth = min(max(self.backbone.channels[1] // 128, 1), 3)
            channels = tuple(growth * width for width in _LIGHTEST_NECK)
        self.neck = Neck(self.backbone.channels, channels, depth)
        self.head = Head(channels, card.anchors, len(card.class_ids))
        self.silhouette = Silhouette(self.backbone.channels) if card.silhouette else None
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, decode: bool = True) -> tuple[Tensor, ...]:
        """Find candidates.

        Args:
            images: ``(B, 3, H, W)``, RGB in 0..1. H and W are multiples of 32.
            decode: If false, give each level's logits instead, and then any silhouette's.

        Returns:
            Boxes ``(B, N, 4)`` as ``x1, y1, x2, y2`` in pixels, and scores ``(B, N, classes)``.
        """
        features = self.backbone(images)
        logits = self.head(self.neck(features))
        silhouettes = [self.silhouette(features)] if self.silhouette else []
        if not decode:
            return *logits, *silhouettes
        boxes, scores = self.head.decode(logits)
        return snap(boxes, scores, *silhouettes) if silhouettes else boxes, scores
