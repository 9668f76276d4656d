"""Saving a report's three files."""

from __future__ import annotations

from pathlib import Path

from ..files import write_bytes, write_json, write_xlsx
from .content import report_content
from .findings import Findings
from .page import render_page
from .wording import Wording
from .workbook import report_sheets


def write_report(findings: Findings, folder: Path, say: Wording) -> list[Path]:
    page, content, workbook = (folder / f"report.{suffix}" for suffix in ("html", "json", "xlsx"))
    write_bytes(page, render_page(findings, say))
    write_json(content, report_content(findings, say))
    # Last, because a spreadsheet program that has it open may forbid replacing it.
    write_xlsx(workbook, report_sheets(findings, say))
    return [page, content, workbook]
