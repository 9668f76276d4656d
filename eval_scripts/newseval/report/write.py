"""The report's sections from top to bottom, and saving and printing them in every format."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ..comparison.findings import Findings
from ..messages import UserError
from ..tables import read_json, write_bytes, write_json, write_xlsx
from . import data, decision, details, evidence, scores
from .blocks import (
    LATEX,
    MARKDOWN,
    PAGE,
    TERMINAL,
    WORKBOOK,
    Block,
    Format,
    Section,
    render_latex,
    render_markdown,
    render_page,
    render_sheets,
    render_terminal,
)
from .wording import Wording

# To add a section, write a function that yields its blocks, and give it a line here with the formats that
# show it: `blocks.EVERYWHERE` is all five. Its title is the phrase `h.NAME`, or else the function's name.
# A section whose phrase is empty has no title, and no place in the page's menu.
SECTIONS: list[tuple[Callable[[Findings, Wording], Iterable[Block]], Format]] = [
    (decision.gate, PAGE | TERMINAL | MARKDOWN),
    (decision.recommendation, PAGE | TERMINAL | MARKDOWN),
    (scores.conclusions, PAGE),
    (scores.baseline, PAGE),
    (scores.leaderboard, PAGE),
    (scores.metric_by_metric, TERMINAL),
    (scores.scores, MARKDOWN | LATEX),
    (details.variants, PAGE | TERMINAL | MARKDOWN),
    (details.agreement, PAGE | TERMINAL | MARKDOWN),
    (details.errors, PAGE | TERMINAL | MARKDOWN),
    (details.judge_tests, PAGE | TERMINAL | MARKDOWN),
    (details.pairs, PAGE | TERMINAL),
    (details.opinions, PAGE | TERMINAL),
    (details.costs, PAGE | TERMINAL | MARKDOWN),
    (details.breakdowns, PAGE),
    (details.curves, PAGE),
    (evidence.evidence, PAGE),
    (details.method, PAGE),
    (data.sheets, WORKBOOK),
]


def build_sections(findings: Findings, say: Wording) -> list[Section]:
    sections = []
    for blocks_of, formats in SECTIONS:
        name = blocks_of.__name__
        title = say.get(f"h.{name}", name.replace("_", " ").capitalize())
        sections.append(Section(name, title, formats, list(blocks_of(findings, say))))
    return sections


def publish_report(
    findings: Findings, folder: Path, lang: str = "en", formats: Iterable[str] = (), verbose: bool = False
) -> None:
    """Write the report's files, and print the decision. `formats` may add `markdown`, `latex` and `junit`."""
    say = Wording(lang)
    say.warn_of(findings.skipped)
    sections = build_sections(findings, say)
    # The files come first, since printing ends the command when it is piped into `head`.
    paths = write_report(findings, sections, folder, say, formats)
    # A terminal is read from its end, so the decision comes last there.
    last = [section for section in sections if section.name in ("recommendation", "gate")][::-1]
    if verbose:
        print(*render_terminal(section for section in sections if section not in last), sep="\n")
    print("", *(say("written", path=path) for path in paths), sep="\n")
    print(*render_terminal(last), sep="\n")


def report_page(findings: Findings, sections: list[Section], say: Wording) -> str:
    titles = [found.benchmark.title for found in findings.benchmarks]
    runs = {run.name for run in findings.runs}
    counted = say("one_run" if len(runs) == 1 else "runs", n=len(runs))
    subtitle = say("subtitle", runs=counted, benchmarks=say.listed(titles))
    subtitle += " · " + say(
        "holds.articles" if any(one.benchmark.confidential for one in findings.benchmarks) else "holds"
    )
    only_benchmark = titles[0] if len(titles) == 1 else None
    return render_page(sections, say=say, subtitle=subtitle, only_benchmark=only_benchmark)


def write_report(
    findings: Findings, sections: list[Section], folder: Path, say: Wording, formats: Iterable[str]
) -> list[Path]:
    page, content, workbook = (folder / f"report.{suffix}" for suffix in ("html", "json", "xlsx"))
    if _holds_a_gate(content):
        _remove(folder, ["md", "xml"])
    _write(page, report_page(findings, sections, say))
    write_json(content, data.report_content(findings, say))
    further = []
    for name in dict.fromkeys(formats):
        if name == "markdown":
            further.append(_write(folder / "report.md", render_markdown(sections, say("title"))))
        elif name == "latex":
            further.append(_write(folder / "report.tex", render_latex(sections, say("none"))))
        else:
            further.append(_write(folder / "report.xml", data.render_junit(findings, say)))
    # Last, because a spreadsheet program that has it open may forbid replacing it.
    write_xlsx(workbook, render_sheets(sections))
    return [page, content, workbook, *further]


def write_no_verdict(folder: Path, formats: Collection[str], reason: str, lang: str) -> None:
    """In place of a report, files that say that the gate has not passed, and why."""
    say, markdown, junit = Wording(lang), folder / "report.md", folder / "report.xml"
    claim = say("gate.no_verdict")
    if "markdown" in formats or markdown.exists():
        _write(markdown, f"# {say('title')}\n\n**{claim}**\n\n{textwrap.indent(reason, '    ')}\n")
    if "junit" in formats or junit.exists():
        _write(junit, data.render_no_verdict(f"{claim} {reason}"))
    gate = {"outcome": "undecided", "checks": [], "answered": [], "error": reason}
    write_json(folder / "report.json", {"format_version": data.FORMAT_VERSION, "gate": gate})
    _remove(folder, ["html", "xlsx", "tex"])


def _holds_a_gate(content: Path) -> bool:
    with suppress(UserError, AttributeError):
        return content.exists() and bool(read_json(content, own=True).get("gate"))
    return False


def _write(path: Path, text: str) -> Path:
    write_bytes(path, text.encode("utf-8", "replace"))
    return path


def _remove(folder: Path, suffixes: Iterable[str]) -> None:
    for suffix in suffixes:
        (folder / f"report.{suffix}").unlink(missing_ok=True)
