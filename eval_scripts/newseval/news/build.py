"""Keeping an index up to date with its news file: building it, and extending it by the file's new lines.

Both count each article's terms, and turn those lists into the index's lists of each term's articles.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import os
import pickle
import signal
import sys
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import numpy as np
from tqdm import tqdm

from .. import tables
from ..language import tokens
from ..messages import Unfinished, UserError, notice
from ..tables import DateOrder
from .articles import ALL_DAYS, NewsReader, digest
from .index import FIELDS, MARK, Index, write_arrays

_BATCH_CHARACTERS = 4_000_000
_BATCH_ARTICLES = 20_000
# So few batches are done before workers could start.
_FEW_BATCHES = 4
_WORKER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_CHUNK = 1 << 20

Stamp = dict[str, Any]
_Row = dict[str, Any]


class _Lists(NamedTuple):
    """Lists laid end to end: each article's terms, or each term's articles, with how often they occur."""

    starts: np.ndarray
    members: np.ndarray
    counts: np.ndarray

    def span(self, number: int) -> slice:
        return slice(self.starts[number], self.starts[number + 1])


class _Articles(NamedTuple):
    """Articles in the index's order, as `Index` describes them. `dates` has each one's day as an ordinal."""

    dates: np.ndarray
    lengths: np.ndarray
    field_bounds: np.ndarray
    by_term: _Lists
    ranks: np.ndarray


def update_index(news: Path, path: Path, date_order: DateOrder | None, strict: bool = True) -> None:
    """Make `path` the index of `news`. Unless `strict`, a row whose date cannot be read is left out."""
    with suppress(UserError, OSError):
        recorded = Index(path).source
        if date_order in (None, recorded["date_order"]):
            if _is_unchanged(news, recorded):
                return notice(f"{path} is up to date with {news}.")
            # The full build names a faulty row by its place in the whole file.
            with suppress(UserError):
                return _extend(news, path, recorded)
        notice_stale(path, news)
    reader = NewsReader(news, date_order, needed=ALL_DAYS if strict else None)
    with tables.atomic(path) as temporary:
        _write(temporary, reader, stamp(news, path, date_order))


def _extend(news: Path, path: Path, recorded: Stamp) -> None:
    """Add the lines that `news` has gained, with the result of indexing it all again."""
    with tables.atomic(path) as temporary, TemporaryDirectory(dir=temporary.parent, prefix=".") as scratch:
        lines = Path(scratch, "new.jsonl")
        source = news.suffix.lower() == ".jsonl" and _copy_new_lines(news, path, recorded, lines)
        if not source or Index(path).ranks is None:
            raise UserError(f"{path} cannot be extended.")
        _write(temporary, NewsReader(lines, recorded["date_order"], added_to=news), source, Index(path))


def _write(path: Path, reader: NewsReader, source: Stamp, old: Index | None = None) -> None:
    """Index the `old` articles and the reader's. Texts go straight to disk, so memory holds only counts."""
    numbers = _numbering(map(bytes.decode, old.terms()) if old else ())
    with path.open("wb") as file:
        file.writelines([MARK, old.fields() if old else b""])
        articles, digests = _read(reader, numbers, file)
        kept_idfs = np.empty(0)
        if old:
            # The days before the oldest new article keep their statistics.
            kept_idfs = old.mean_idfs[old.days < articles.dates[0]]
            articles = _merged(old, articles, _old_articles_before(old, articles.dates, digests))
        days, day_sizes = np.unique(articles.dates, return_counts=True)
        day_ends = day_sizes.cumsum()
        arrays = {
            "vocabulary": np.frombuffer("\n".join(numbers).encode(), np.uint8),
            "starts": articles.by_term.starts,
            "postings": articles.by_term.members,
            "counts": articles.by_term.counts,
            "ranks": articles.ranks,
            "lengths": articles.lengths,
            "field_bounds": articles.field_bounds,
            "days": days,
            "day_ends": day_ends,
            "mean_lengths": articles.lengths.cumsum(dtype=np.int64)[day_ends - 1] / day_ends,
            "mean_idfs": np.append(kept_idfs, _mean_idfs(articles, day_ends[len(kept_idfs) :])),
        }
        write_arrays(file, arrays, source)


def _numbering(terms: Iterable[str] = ()) -> defaultdict[str, int]:
    """Numbers these terms, and gives each new one the next number."""
    numbers = itertools.count()
    return defaultdict(numbers.__next__, zip(terms, numbers, strict=False))


def _read(reader: NewsReader, numbers: dict[str, int], file: IO[bytes]) -> tuple[_Articles, list[bytes]]:
    """The articles, and their texts' digests. Their fields are written to the file."""
    terms, counts, entries = array("i"), [], []
    field_ends = [file.tell()]
    with (
        closing(_on_all_cores(_batches(reader.rows()))) as batches,
        tqdm(desc="Tokenizing", unit=" articles", disable=None, leave=False) as progress,
    ):
        for batch in batches:
            renumbered = np.fromiter(map(numbers.__getitem__, batch.vocabulary), np.int32)
            terms.frombytes(renumbered.take(batch.terms).tobytes())
            counts.append(batch.counts)
            entries += batch.entries
            for field in batch.fields:
                field_ends.append(field_ends[-1] + file.write(field))
            progress.update(len(batch.entries))
    order = reader.order()
    dates, rows = np.array([day.toordinal() for day, _ in order]), [row for _, row in order]
    sizes, lengths, digests = zip(*entries, strict=True)
    # An article's fields end where the next one's start.
    bounds = np.lib.stride_tricks.sliding_window_view(field_ends, len(FIELDS) + 1)[:: len(FIELDS)]
    by_article = _Lists(np.cumsum([0, *sizes]), np.frombuffer(terms, np.int32), np.concatenate(counts))
    by_term, ranks = _inverted(by_article, rows, len(numbers))
    articles = _Articles(dates, np.array(lengths, np.int32)[rows], bounds[rows], by_term, ranks)
    return articles, [digests[row] for row in rows]


def _inverted(by_article: _Lists, rows: list[int], vocabulary_size: int) -> tuple[_Lists, np.ndarray]:
    """Each term's articles, which are numbered by their place in `rows`, and its rank by first appearance."""
    holders, ranks, seen = np.zeros(vocabulary_size, np.int64), np.full(vocabulary_size, -1, np.int32), 0
    for span in map(by_article.span, rows):
        terms = by_article.members[span].astype(np.intp)
        held = holders[terms]
        new = terms[held == 0]
        holders[terms], ranks[new] = held + 1, np.arange(seen, seen + len(new))
        seen += len(new)
    starts = np.append(0, holders.cumsum())
    by_term = _Lists(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], by_article.counts.dtype))
    free = starts.copy()
    for article, span in enumerate(map(by_article.span, rows)):
        terms = by_article.members[span].astype(np.intp)
        places = free[terms]
        by_term.members[places], by_term.counts[places] = article, by_article.counts[span]
        free[terms] = places + 1
    return by_term, ranks


def _mean_idfs(articles: _Articles, day_ends: np.ndarray) -> list[float]:
    """The mean idf at the end of each of these days.

    `rank_bm25` adds the idfs up in the order in which the terms first appear, with `math.log`. Doing the
    same gives its mean to the last bit, and one that no later article can touch.
    """
    logs = np.array([math.log(number + 0.5) for number in range(day_ends[-1] + 1)])
    (starts, postings, _), ranks = articles.by_term, articles.ranks
    by_rank = ranks.argsort()[np.count_nonzero(ranks < 0) :]
    # How many articles hold each term, and the latest of them. Going back a day takes its articles away.
    starts, holders = starts[by_rank], np.diff(starts)[by_rank]
    latest, means = postings[starts + holders - 1], []
    for end in day_ends[::-1].tolist():
        late = np.flatnonzero(latest >= end)
        while len(late):
            holders[late] = left = holders[late] - 1
            latest[late] = before = np.where(left, postings[starts[late] + left - 1], -1)
            late = late[before >= end]
        idfs = (logs[end::-1] - logs[: end + 1]).take(holders[: np.count_nonzero(holders)])
        means.append(idfs.cumsum()[-1] / len(idfs) if len(idfs) else 0.0)
    return means[::-1]


def _old_articles_before(old: Index, dates: np.ndarray, digests: list[bytes]) -> np.ndarray:
    """For each new article, how many old ones precede it: by date, and within a day by the text's digest."""
    places = []
    for day in np.unique(dates).tolist():
        first, end = old.articles_before(day), old.articles_before(day + 1)
        known = [digest(json.loads(text)) for text in old.json_columns(np.arange(first, end))["text"]]
        new = digests[dates.searchsorted(day) : dates.searchsorted(day + 1)]
        if set(known) & set(new):
            raise UserError("A new line repeats an article, and may have to replace it.")
        places += [first + bisect_left(known, each) for each in new]
    return np.array(places, np.int32)


def _merged(old: Index, new: _Articles, before: np.ndarray) -> _Articles:
    """The old articles, with each new one after as many of them as `before` says."""
    new_articles = before + np.arange(len(before), dtype=np.int32)
    old_articles = np.delete(np.arange(len(old.lengths) + len(before), dtype=np.int32), new_articles)
    new_terms = (0, len(new.ranks) - len(old.ranks))
    counts = old.counts.astype(np.result_type(old.counts, new.by_term.counts), copy=False)
    kept = _Lists(np.pad(old.starts, new_terms, "edge"), old_articles[old.postings], counts)
    added = new.by_term._replace(members=new_articles[new.by_term.members])
    places = np.empty(len(added.members), np.int64)
    for term in np.flatnonzero(new.ranks >= 0).tolist():
        span = added.span(term)
        places[span] = kept.starts[term] + kept.members[kept.span(term)].searchsorted(added.members[span])
    postings = np.insert(kept.members, places, added.members)
    by_term = _Lists(kept.starts + added.starts, postings, np.insert(kept.counts, places, added.counts))

    # Terms rank by their first article, and within it as they did before the merge.
    used, ranks = np.flatnonzero(np.diff(by_term.starts)), np.full_like(new.ranks, -1)
    firsts = postings[by_term.starts[used]]
    within = np.where(np.isin(firsts, new_articles), new.ranks[used], np.pad(old.ranks, new_terms)[used])
    ranks[used[np.lexsort((within, firsts))]] = np.arange(len(used))

    dates = np.insert(old.days.repeat(np.diff(old.day_ends, prepend=0)), before, new.dates)
    field_bounds = np.insert(old.field_bounds, before, new.field_bounds, axis=0)
    return _Articles(dates, np.insert(old.lengths, before, new.lengths), field_bounds, by_term, ranks)


class _Batch(NamedTuple):
    """Tokenized articles, laid end to end. `terms` index `vocabulary`."""

    vocabulary: list[str]
    terms: array[int]
    counts: np.ndarray
    fields: list[bytes]
    entries: list[tuple[int, int, bytes]]
    """For each article: how many of `terms` are its own, its length, and its text's digest."""


def _batches(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    batch, characters = [], 0
    for row in rows:
        batch.append(row)
        characters += len(row["text"])
        if characters >= _BATCH_CHARACTERS or len(batch) == _BATCH_ARTICLES:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _tokenize(rows: list[_Row]) -> _Batch:
    numbers, terms, counts = _numbering(), array("I"), array("I")
    fields, entries = [], []
    for row in rows:
        counted = Counter(tokens(row["text"]))
        terms.fromlist(list(map(numbers.__getitem__, counted)))
        counts.fromlist(list(counted.values()))
        fields += [tables.json_bytes(row[name]) for name in FIELDS]
        entries.append((len(counted), counted.total(), digest(row["text"])))
    compact = np.array(counts, np.min_scalar_type(np.max(counts, initial=0)))
    return _Batch(list(numbers), terms, compact, fields, entries)


def _on_all_cores(batches: Iterator[list[_Row]]) -> Generator[_Batch, None, None]:
    """Tokenize the batches in order, with only a few in memory. Close the generator to end the workers.

    `ProcessPoolExecutor` shares its pipes among the workers, and can hang when one of them is killed. Here
    each has its own pipes, so either end sees at once that the other is gone.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    first = list(itertools.islice(batches, max(_FEW_BATCHES, cores)))
    if len(first) < _FEW_BATCHES or cores == 1:
        yield from map(_tokenize, itertools.chain(first, batches))
        return
    command, busy = [sys.executable, "-c", _WORKER, *sys.path], deque[Any]()
    try:
        with ExitStack() as stack:
            # In a session of its own, a worker gets no Ctrl-C while it starts.
            started = (Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True) for _ in first[:cores])
            workers: list[Any] = [*map(stack.enter_context, started)]
            for rows, worker in zip(itertools.chain(first, batches), itertools.cycle(workers)):
                done = [pickle.load(busy.popleft().stdout)] if worker in busy else []
                _send(rows, worker.stdin)
                busy.append(worker)
                yield from done
            yield from (pickle.load(worker.stdout) for worker in busy)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise Unfinished(
            "A tokenizing process ended early, perhaps for lack of memory. Run the command again."
        ) from None


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve() -> None:
    """A worker's whole life. Ctrl-C is the parent's to handle."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, OSError, pickle.UnpicklingError), open(sys.stdout.fileno(), "wb") as results:
        while True:
            _send(_tokenize(pickle.load(sys.stdin.buffer)), results)


# A file that is made from another keeps a stamp of it: the path, the size and times, and a digest.


def starts_with(path: Path, mark: bytes) -> bool:
    """False for a file that cannot be opened, which is left for its reader to explain."""
    if _stat(path) is None:
        return False
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def stamp(source: Path, derived: Path, date_order: DateOrder | None) -> Stamp:
    """What `derived` records of its source. Take it before reading, so that a change meanwhile shows."""
    path = _relative_path(source, derived)
    return {"path": path, "stat": _stat(source), "sha256": _sha256(source), "date_order": date_order}


def _is_unchanged(source: Path, recorded: Stamp) -> bool:
    now = _stat(source)
    if now is None or recorded["stat"] is None or now[0] != recorded["stat"][0]:
        return False
    return now == recorded["stat"] or _sha256(source) == recorded["sha256"]


def changed_source(derived: Path, recorded: Stamp) -> Path | None:
    """The file that `derived` was made from, if it is still there and now holds something else."""
    source = Path(os.path.normpath(derived.resolve().parent / recorded["path"]))
    if recorded["stat"] is None or not os.path.isfile(source) or _is_unchanged(source, recorded):
        return None
    return source


def notice_stale(derived: Path, source: Path) -> None:
    notice(f"{derived} no longer matches {source}, and is made again.")


def _copy_new_lines(source: Path, derived: Path, recorded: Stamp, to: Path) -> Stamp | None:
    """Where `source` has only gained lines since it was recorded, copy those, and give its new stamp."""
    now, sha = _stat(source), hashlib.sha256()
    if now is None or recorded["stat"] is None or now[0] <= (left := recorded["stat"][0]):
        return None
    with source.open("rb") as file, to.open("wb") as copy:
        last = b""
        while chunk := file.read(min(left, _CHUNK)):
            sha.update(chunk)
            left, last = left - len(chunk), chunk[-1:]
        if sha.hexdigest() != recorded["sha256"] or b"\n" not in last + file.peek(1)[:1]:
            return None
        while chunk := file.read(_CHUNK):
            sha.update(chunk)
            copy.write(chunk)
    return recorded | {"path": _relative_path(source, derived), "stat": now, "sha256": sha.hexdigest()}


def _relative_path(source: Path, derived: Path) -> str:
    try:
        # Relative, so that a folder holding both can be moved or copied.
        return os.path.relpath(source.parent.resolve() / source.name, derived.resolve().parent)
    except ValueError:
        return str(source.absolute())


def _stat(path: Path) -> list[int] | None:
    """The size, and whatever else a write or a replacement changes. None for what is no readable file."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]


def _sha256(path: Path) -> str | None:
    if _stat(path) is None:
        return None
    sha = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            sha.update(chunk)
    return sha.hexdigest()
