"""The tuner's report: one HTML file that works offline."""

from boxsieve.report.page import write_report

__all__ = ["write_report"]
