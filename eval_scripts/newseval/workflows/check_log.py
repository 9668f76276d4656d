"""`check.py --log`: file a log's new rows by day, check them, and gate the newest day.

Each day is a newsroom run of its own, and `days.json` holds the counts. A day that has not changed is never
opened, and a story outlives its row in the log.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from functools import cached_property
from math import exp, lgamma
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dateutil.parser import isoparse

from .. import tables
from ..benchmarks.newsroom import articles
from ..comparison.criteria import FIGURES, Criteria, check_all
from ..comparison.runs import read_run
from ..core.aggregate import metric_of
from ..core.records import Answer, digest, folded
from ..messages import UserError, check_format, count, notice
from ..news import exports
from ..news.markup import plain_text
from ..reasoning import split_reasoning
from ..report.checks import write_report
from ..runs.folder import Run, checked_name
from ..tables import DateOrder, Row
from .check import ANY_TASK, FOLDER, Checker, Checking, taking_turns

_FORMAT_VERSION = 1
_COLUMNS = exports.COLUMNS | articles.GROUPS | {"id": (), "output": (), "model": (), "task": ("任务",)}
_CONTENT, _LABELS = ("text", "output", "task"), ("id", "url", "date", "model", "desk", "title")
_CONTENT_KEY = 16
"""So much of a story's key stands for what the judge is shown."""
_DAYS_BEFORE, _DAYS_LATE = 28, 7
_LEVEL = 0.02
"""For the day as a whole. Its groups share as much again."""
_MOST_ALIKE = 3
"""Stories from one source err together, so up to this many count as one."""
_MOST_UNCHECKED = 0.05


@dataclass
class Day:
    date: str
    keys: list[str] = field(default_factory=list)
    borrows: list[str] = field(default_factory=list)
    """The days on which some of its stories were paid for."""
    finished: bool = False
    due: bool = False
    """It has changed since the gate saw it."""
    failed: bool = False
    judged_by: str = ""
    """The judge's id and prompts. It is empty where no story needed a judge."""
    unchecked: int = 0
    kinds: dict[str, int] = field(default_factory=dict)
    """The stories with a serious error of each kind."""
    groups: dict[str, dict[str, int]] = field(default_factory=dict)
    """The `checked` and `serious` stories, and their `sources`: of a group such as `desk city`, and of ""."""

    @property
    def undecided(self) -> bool:
        return not self.finished or self.unchecked > _MOST_UNCHECKED * len(self.keys)


def compare_day(day: Day, history: Sequence[Day], max_drop: float, days: int = 1) -> Iterator[dict[str, Any]]:
    """Fisher's exact test against the days before, for the whole day and each group, as one of `days`."""
    before = [one for one in history if one.date < day.date and day.judged_by in ("", one.judged_by)]
    before = [one for one in before if one.groups and not one.failed][-_DAYS_BEFORE:]
    whole = day.groups.get("")
    groups = {name: own for name, own in day.groups.items() if not name or own != whole} if before else {}
    for name, own in groups.items():
        earlier = [one.groups[name] for one in before if name in one.groups]
        theirs = sum(map(Counter, earlier or [one.groups[""] for one in before]), Counter[str]())
        level = _LEVEL / days / (len(groups) - 1 if name else 1)
        rise = own["serious"] / own["checked"] - theirs["serious"] / theirs["checked"]
        worse = rise > max_drop and _chance(own, theirs) < level
        figures = {"serious": own["serious"], "checked": own["checked"]}
        figures |= {"serious_before": theirs["serious"], "checked_before": theirs["checked"]}
        yield {"date": day.date, "group": name, "outcome": "fail" if worse else "pass", **figures}


def _chance(ours: dict[str, int], theirs: dict[str, int]) -> float:
    """Of so many errors or more, if both sides erred alike."""

    def independent(tally: dict[str, int]) -> tuple[int, int]:
        alike = min(tally["checked"] / tally["sources"], _MOST_ALIKE)
        return round(tally["serious"] / alike), round(tally["checked"] / alike)

    (errors, size), (other_errors, other_size) = independent(ours), independent(theirs)
    every, total = errors + other_errors, size + other_size
    return sum(
        exp(_ways(size, here) + _ways(other_size, every - here) - _ways(total, every))
        for here in range(errors, min(size, every) + 1)
    )


def _ways(among: int, chosen: int) -> float:
    return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)


@dataclass(frozen=True)
class Dating:
    """How a row's date becomes a day."""

    order: DateOrder | None = None
    zone: tzinfo | None = None
    start: date | None = None

    @property
    def today(self) -> date:
        return datetime.now(self.zone).date()

    def days(self, path: Path, rows: Sequence[Row], others: Iterable[tuple[str, Any]]) -> list[date]:
        """A row with no date goes with the one above it."""
        cells = [*((row.place, row.values.get("date")) for row in rows), *others]
        read = zip(tables.readable_dates(path, cells, self.order), rows, strict=False)
        found = [day and day + self._shift(tables.plain(row.values["date"])) for day, row in read]
        last = next(filter(None, found), self.today)
        if undated := [row.place for row, day in zip(rows, found, strict=True) if not day]:
            where = "the new row beside it" if any(found) else "today"
            some = count(len(undated), "new row")
            notice(f"{path.name}: no date in {some}, from {undated[0]}. Each goes with {where}.")
        return [last := day or last for day in found]

    def _shift(self, typed: str) -> timedelta:
        """From the day as it is written to the newsroom's. A time that names no zone is the newsroom's."""
        readers = (
            (_unix_time,) if typed.replace(".", "", 1).isdecimal() else (isoparse, parsedate_to_datetime)
        )
        for read in readers if self.zone else ():
            with suppress(ValueError, OverflowError):
                if (time := read(typed)).tzinfo:
                    return time.astimezone(self.zone).date() - time.date()
        return timedelta()


def _unix_time(typed: str) -> datetime:
    if len(whole := typed.partition(".")[0]) not in (10, 13, 16, 19) or whole >= "1950":
        raise ValueError("it is a date in digits")
    return datetime.fromtimestamp(int(whole[:10]), timezone.utc)


@dataclass
class _Reading:
    """One pass over the log. It keeps only the new rows."""

    new: dict[str, Row] = field(default_factory=dict)
    present: set[str] = field(default_factory=set)
    dates: dict[str, tuple[str, Any]] = field(default_factory=dict)
    """A place and a cell for each day, which may settle the order of day and month."""
    last: str = ""
    problem: UserError | None = None

    def read(self, path: Path, known: set[str], salt: str) -> _Reading:
        try:
            for row in tables.iter_rows(path, _COLUMNS, required=("text", "output")):
                cells = [*map(tables.text, map(row.values.get, _CONTENT + _LABELS))]
                key = self.last = digest(*cells[:3]) + digest(*cells[3:], salt)[:8]
                self.present.add(key)
                if key not in known:
                    self.new.setdefault(key, row)
                if (day := cells[5][:10]) not in self.dates:
                    self.dates[day] = row.place, row.values.get("date")
        except UserError as error:
            self.problem = error
        return self


def _read_log(path: Path, known: set[str], salt: str) -> _Reading:
    """Its `last` is left only where that row may be unfinished."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if not (size := path.stat().st_size) and known:
        return _Reading()  # it has just been rotated
    reading = _Reading().read(path, known, salt)
    with path.open("rb") as log:
        log.seek(max(size - 1, 0))
        if log.read(2) in (b"\n", b""):
            return replace(reading, last="")
        if not reading.problem:
            return reading
        log.seek(0)
        data = log.read()
    end = data.rfind(b"\n") + 1
    # In a CSV file, a line may end inside a quoted cell.
    quotes = 0 if data.lstrip(b"\xef\xbb\xbf")[:1] == b"{" else data.count(b'"', 0, end)
    while quotes % 2:
        start = data.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - data.count(b'"', start, end), start
    with TemporaryDirectory() as folder:
        (copy := Path(folder) / path.name).write_bytes(data[:end])
        whole = _Reading().read(copy, known, salt)
    if whole.problem:
        return reading
    notice(f"{path.name}: its last {count(len(data) - end, 'byte')} are no whole row, and are left for now.")
    return replace(whole, last="")


def _versions(answer: Answer, day: str) -> set[tuple[str, ...]]:
    """Two rows that share one of these are one story: edited within its day, or moved to another."""
    item = answer.item
    story = item["id"], item["task"], item["model"]
    moved = (*story, answer.id[:_CONTENT_KEY], "" if item["id"] else item["date"])
    same_output = {(*story, day, "output", answer.text)} if item["id"] else set()
    return {(*story, day, "text", item["text"]), moved, *same_output}


class Log:
    """What has been checked of one log, by one judge."""

    def __init__(self, checker: Checker, path: Path, name: str | None, dating: Dating) -> None:
        self._checker, self._path, self._dating, self._named = checker, path, dating, bool(name)
        self._codec = checker.benchmark.codec
        output = checker.benchmark.settings.output
        self.folder = output / FOLDER / checked_name(name or path.stem) / checker.label
        self._days: dict[str, Day] = {}
        self._state: dict[str, Any] = {}
        self.problem: UserError | None = None
        """What kept some rows from being checked."""

    def plan(self) -> Iterator[str]:
        """The lines of `--dry_run`."""
        changed = self._read()
        for day in self._unfinished():
            answers = changed.get(day.date) or self._stored(day.date)
            calls = self._judging(day).plan_for(answers)
            yield f"{day.date}: checking {count(len(answers), 'row')} needs {calls}."

    def check(self, criteria: Criteria | None, lang: str) -> dict[str, Any]:
        """Bring it all up to date, and give the report's content. With `criteria`, gate."""
        if criteria:
            self._check_criteria(criteria)
        with taking_turns(self.folder):
            for day, answers in self._read().items():
                self._checker.save(self._run(day), self._path.name, answers, borrows=self._days[day].borrows)
            self._save()
            try:
                self._judge(lang)
                content = self._content(criteria)
                write_report(self.folder, content, lang)
            finally:
                self._save()
        return content

    def _run(self, day: str) -> Run:
        return Run(self.folder / day, day, "newsroom")

    def _stored(self, day: str) -> list[Answer]:
        return self._codec.read_answers(self._run(day))

    def _judging(self, day: Day) -> Checking:
        return self._checker.judging(self._run(day.date), [*map(self._run, day.borrows)], self._newest_judged)

    @cached_property
    def _newest_judged(self) -> Run | None:
        """New days take its prompts, since the gate compares only days that were judged alike."""
        runs = map(self._run, sorted(self._days, reverse=True))
        return next((run for run in runs if run.manifest.get("setups")), None)

    def _unfinished(self) -> list[Day]:
        """The newest first, so that a budget goes to what is gated."""
        return [day for _, day in sorted(self._days.items(), reverse=True) if day.keys and not day.finished]

    def _load(self) -> None:
        path, log = self.folder / "days.json", str(self._path.resolve())
        try:
            self._state = tables.read_json(path, own=True) if path.exists() else {"days": []}
            check_format(path, self._state.get("format_version", _FORMAT_VERSION), _FORMAT_VERSION)
            self._days = {day["date"]: Day(**day) for day in self._state.pop("days")}
        except (AttributeError, KeyError, TypeError):
            raise UserError(f"{path} is damaged. Remove it; the days' folders restore it unpaid.") from None
        for name in (folder.name for folder in self.folder.glob("????-??-??")):
            if name not in self._days:
                keys, manifest = [each.id for each in self._stored(name)], self._run(name).manifest
                self._days[name] = Day(name, keys, manifest.get("borrows", []))
        other = Path(self._state.get("log", log))
        if str(other) != log and other.exists() and not self._named:
            raise UserError(
                f"{self.folder} holds the days of {other}. Pass --run_name {self.folder.parent.name} if "
                f"{log} continues that log, and else another --run_name."
            )
        self._state |= {"format_version": _FORMAT_VERSION, "log": log}

    def _save(self) -> None:
        days = [vars(day) for _, day in sorted(self._days.items()) if day.keys]
        tables.write_bytes(self.folder / "days.json", tables.json_bytes(self._state | {"days": days}))

    def _read(self) -> dict[str, list[Answer]]:
        """All the stories of each day that has changed. It writes nothing."""
        self._load()
        fresh, dating = self._checker.policy.fresh, self._dating
        known = {key for day in self._days.values() for key in day.keys}
        reading = _read_log(self._path, set() if fresh else known, f"{dating.zone} {dating.order}")
        self.problem, rows = reading.problem, [*reading.new.values()]
        if self.problem and not (known or rows):
            raise self.problem
        tables.warn_of_unused(
            self._path, rows, _COLUMNS, "Stories are checked against the column text alone."
        )
        new: dict[str, list[Answer]] = defaultdict(list)
        days = dating.days(self._path, rows, reading.dates.values())
        for (key, row), day in zip(reading.new.items(), days, strict=True):
            if day >= (dating.start or date.min):
                new[str(day)].append(self._answer(key, row))
        notice(f"{self._path.name}: {len(reading.present):,} rows, {sum(map(len, new.values())):,} to check.")
        # A row that was cut short leaves with its completion, and not with a rotation.
        torn = self._state.get("open_row") if known & reading.present else None
        self._state["open_row"] = reading.last
        return self._file(new, reading.present, torn)

    def _answer(self, key: str, row: Row) -> Answer:
        values = row.values | {"text": plain_text(tables.text(row.values.get("text")))}
        cells = {name: tables.text(values.get(name)).strip() for name in ("id", "date", "model", "task")}
        article, output = articles.article_of(values), values.get("output")
        lacking = not article or output is None or isinstance(output, tables.Missing)
        item = (article or {"text": "", "language": "en"}) | cells | {"place": row.place}
        written = None if lacking else plain_text(split_reasoning(tables.text(output))[0])
        return self._checker.answer(key, item, written, cells["task"], cells["model"])

    def _file(
        self, new: dict[str, list[Answer]], present: set[str], torn: str | None
    ) -> dict[str, list[Answer]]:
        """A story that has left the log stays, unless a new row is its next version."""
        homes = {key[:_CONTENT_KEY]: day.date for day in self._days.values() for key in day.keys}
        versions = {one for day, answers in new.items() for each in answers for one in _versions(each, day)}
        contents = {each.id[:_CONTENT_KEY] for answers in new.values() for each in answers}
        left = {
            day.date
            for day in self._days.values()
            if any(key == torn or key[:_CONTENT_KEY] in contents for key in day.keys if key not in present)
        }
        changed = {}
        for name in sorted({*new, *left}, reverse=True):
            kept = [
                each
                for each in self._stored(name)
                if each.id in present or not (each.id == torn or _versions(each, name) & versions)
            ]
            answers = changed[name] = [*{each.id: each for each in [*kept, *new[name]]}.values()]
            paid_on = {homes.setdefault(each.id[:_CONTENT_KEY], name) for each in new[name]} - {name}
            borrows = sorted({*paid_on, *self._days.get(name, Day(name)).borrows})
            self._days[name] = Day(name, [each.id for each in answers], borrows, due=True)
        return changed

    def _judge(self, lang: str) -> None:
        checker, days = self._checker, self._unfinished()
        asking = bool(checker.judge)
        for day in days if asking and checker.policy.batch else ():
            self._judging(day).submit()
        for day in days:
            run, finished = self._run(day.date), not checker.judge
            try:
                finished = self._judging(day).run() if asking else finished
            except UserError as error:
                self.problem, asking = error, False
            stories = self._count(day, run)
            write_report(run.folder, self._heading() | {"days": [_shown(day)], "stories": stories}, lang)
            day.finished = finished

    def _count(self, day: Day, run: Run) -> list[dict[str, Any]]:
        """Give its stories that have a serious error, or no verdict."""
        answers, stories = self._stored(day.date), []
        members: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        kinds: Counter[str] = Counter()
        for answer, result in zip(answers, self._checker.results(answers, run), strict=True):
            item = answer.item
            groups = [f"{name} {folded(item[name])}" for name in ("model", "desk", "task") if item.get(name)]
            groups = [group for group in groups if group != f"task {ANY_TASK}"]
            if result.outcome != "unchecked":
                for group in ("", *groups):
                    members[group].append((item["text"], result.outcome == "serious"))
                kinds.update({error.kind for error in result.errors if error.severity == "serious"})
            if result.outcome != "clean":
                names = {"date": day.date, "id": item["id"] or item.get("url") or item["place"]}
                names |= {"url": item.get("url", ""), "groups": groups, "source": item["text"]}
                stories.append(names | asdict(result))
        day.groups = {
            group: {
                "checked": len(found),
                "serious": sum(bad for _, bad in found),
                "sources": len(dict(found)),
            }
            for group, found in members.items()
        }
        day.unchecked, day.kinds = len(answers) - len(members[""]), dict(kinds)
        judge = run.manifest["judges"].get(self._checker.label)
        day.judged_by = f"{judge['id']} {judge['prompts']}" if judge else ""
        return stories

    def _heading(self) -> dict[str, Any]:
        judge = self._checker.judge and self._checker.label
        return {"format_version": _FORMAT_VERSION, "log": self._path.name, "judge": judge}

    def _check_criteria(self, criteria: Criteria) -> None:
        checker = self._checker
        if figure := next((rule for rule in criteria.require if rule.name in FIGURES), None):
            raise UserError(f"--require {figure}: a log holds no times or costs. Drop it.")
        graders = [each for each in checker.benchmark.graders if checker.judge or not each.judged]
        criteria.check(metric_of(grader, [], False) for grader in graders)

    def _content(self, criteria: Criteria | None) -> dict[str, Any]:
        days = [day for _, day in sorted(self._days.items()) if day.keys]
        if not days:
            raise UserError(f"{self._path} has no row from --start_date on. Give an earlier one.")
        # A story under embargo, or with a mistyped year, must not stand in for today's.
        tomorrow = str(self._dating.today + timedelta(1))
        newest = ([day for day in days if day.date <= tomorrow] or days)[-1]
        # A morning job finds a few rows of today and most of yesterday's. A first gate spares the backlog.
        first_day = date.fromisoformat(newest.date) - timedelta(_DAYS_LATE)
        recent = str(first_day if self._state.get("gated") else self._dating.today - timedelta(1))
        shown = [day for day in days if day is newest or (criteria and day.due and day.date >= recent)]
        content = self._heading() | {"newest": newest.date, "days": [*map(_shown, days)]}
        content["finished"] = not (self.problem or newest.undecided or self._unfinished())
        if criteria:
            content["gate"] = self._gate(shown, days, criteria)
        reports = (tables.read_json(self.folder / day.date / "report.json", own=True) for day in shown)
        return content | {"stories": [story for report in reports for story in report["stories"]]}

    def _gate(self, gated: list[Day], days: list[Day], criteria: Criteria) -> dict[str, Any]:
        checks = []
        for day in gated:
            found = [*compare_day(day, days, criteria.max_drop, len(gated))]
            found += self._required(day, criteria) if criteria.require else []
            if day.undecided:
                found = [check for check in found if check["outcome"] == "fail"]
                found.append({"date": day.date, "outcome": "undecided", "unchecked": day.unchecked})
            day.failed = any(check["outcome"] == "fail" for check in found)
            checks += found or [{"date": day.date, "outcome": "pass"}]
        for day in days:
            day.due = day in gated and not day.finished
        self._state["gated"] = True
        outcomes = {check["outcome"] for check in checks} | ({"undecided"} if self.problem else set())
        return {"outcome": min(outcomes, key=["fail", "undecided", "pass"].index), "checks": checks}

    def _required(self, day: Day, criteria: Criteria) -> Iterator[dict[str, Any]]:
        """A day is small, so it fails only where its whole interval misses the limit."""
        run = read_run(day.date, self._checker.benchmark, self._run(day.date), None, False)
        for check in check_all(run, [run], criteria.require):
            outcome = "fail" if check.outcome == "missed" else "pass" if check.estimate else "undecided"
            figures = asdict(check.estimate) if check.estimate else {}
            yield {"date": day.date, "require": str(check.requirement), "outcome": outcome, **figures}


def _shown(day: Day) -> dict[str, Any]:
    whole = day.groups.get("", {})
    counts = {"stories": len(day.keys), "serious": whole.get("serious", 0), "unchecked": day.unchecked}
    groups = {name: tally for name, tally in day.groups.items() if name}
    return {"date": day.date, **counts, "kinds": day.kinds, "groups": groups}
