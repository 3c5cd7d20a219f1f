"""The own formats of labelling tools and detectors, which list shapes picture by picture."""
