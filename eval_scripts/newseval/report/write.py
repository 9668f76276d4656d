"""Saving a report's files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ..files import write_bytes, write_json, write_xlsx
from ._junit import render_junit
from ._latex import render_latex
from ._markdown import render_markdown
from .content import report_content
from .findings import Findings
from .page import render_page
from .wording import Wording
from .workbook import report_sheets

_FORMATS = {
    "markdown": ("md", render_markdown),
    "latex": ("tex", render_latex),
    "junit": ("xml", render_junit),
}


def write_report(findings: Findings, folder: Path, say: Wording, formats: Iterable[str] = ()) -> list[Path]:
    page, content, workbook = (folder / f"report.{suffix}" for suffix in ("html", "json", "xlsx"))
    write_bytes(page, render_page(findings, say))
    write_json(content, report_content(findings, say))
    further = {folder / f"report.{suffix}": render for suffix, render in map(_FORMATS.__getitem__, formats)}
    for path, render in further.items():
        write_bytes(path, render(findings, say).encode("utf-8", "replace"))
    # Last, because a spreadsheet program that has it open may forbid replacing it.
    write_xlsx(workbook, report_sheets(findings, say))
    return [page, content, workbook, *further]
