"""The report: numbers in (`build`, `segments`), tables of text (`layout`), and the forms that it is shown in."""

from streamf1._report.report import ClassScores, Confusion, Report
from streamf1._report.section import MAX_ROWS, Section

__all__ = ["MAX_ROWS", "ClassScores", "Confusion", "Report", "Section"]
