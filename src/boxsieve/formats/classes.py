from boxsieve.formats.pairing.classes import COCO_IDS, align_classes, used_labels

__all__ = ["COCO_IDS", "align_classes", "used_labels"]
