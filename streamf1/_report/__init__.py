"""The report: its numbers (`contents`), their tables (`layout`), the forms that those take, and its `gates`."""

from streamf1._report.contents import Addition, ClassScores, Confusion
from streamf1._report.report import Report
from streamf1._report.section import Section

__all__ = ["Addition", "ClassScores", "Confusion", "Report", "Section"]
