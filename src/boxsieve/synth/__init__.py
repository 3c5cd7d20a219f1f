"""Labelled pictures made by pasting a few labelled examples on unrelated photographs.

The submodules load OpenCV as they need it, so that ``--help`` can show ``Variation`` without it.
"""
