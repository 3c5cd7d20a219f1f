"""Containers for boxes, conversions between their forms, and input checks."""
