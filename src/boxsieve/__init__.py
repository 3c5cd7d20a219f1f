"""Exact, fast non-maximum suppression, tuned to your scene."""
