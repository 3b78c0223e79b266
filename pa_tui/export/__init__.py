"""Results in other programs' formats. Every export gets a name of its own, so none overwrites anything."""

from pa_tui.export.report import write_report
from pa_tui.export.runs import FORMATS, IMAGE_FORMATS, export_result, find_runs
from pa_tui.export.table import export_table

__all__ = ["FORMATS", "IMAGE_FORMATS", "export_result", "export_table", "find_runs", "write_report"]
