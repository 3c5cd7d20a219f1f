"""Training: settings, data, the objective and the loop."""
