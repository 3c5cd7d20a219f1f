"""A YOLOv5 detector: its network, training and prediction. Submodules load torch as they need."""
