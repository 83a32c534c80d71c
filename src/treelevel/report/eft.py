"""The report of `treelevel eft limits`."""

from pathlib import Path

from treelevel.files import PathLike
from treelevel.inference.results import Limits
from treelevel.report.eft_limits import add_details, add_limits
from treelevel.report.eft_model import add_model
from treelevel.report.page import Report


def write_limits_report(limits: Limits, folder: PathLike) -> Path:
    """Write report.html and plots/*.pdf, and return the page's path."""
    report = Report("Limits on Wilson coefficients")
    add_limits(report, limits)
    add_details(report, limits)
    add_model(report, limits.experiment)
    return report.write(folder)
