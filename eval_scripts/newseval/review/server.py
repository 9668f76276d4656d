"""The review page's server. It shows the queue's answers, hands it the labels, and guards both."""

from __future__ import annotations

import base64
import hashlib
import ipaddress
import logging
import secrets
import socket
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ifaddr
from flask import Blueprint, Flask, Response, abort, render_template, request
from pydantic import BaseModel, Field, ValidationError
from waitress.server import create_server

from ..comparison.findings import Findings
from ..core.benchmark import Benchmark
from ..core.graders import Grader
from ..core.labels import VERDICT_FACET
from ..core.records import Item, Record
from ..language import nearest_passage, sentence_spans
from ..messages import UserError
from ..report.blocks import ASSETS
from ..report.decision import advise
from ..report.evidence import shown_fields, shown_flags
from ..report.wording import Wording
from ..report.write import build_sections, report_page
from .queue import Card, Queue

PORT = 8765
MORE = 20
"""The labels that the last screen offers to add."""
LARGEST_REQUEST = 100_000
_SENTENCES = 200
"""So many of an answer are looked up in its article. One that loops may have thousands."""
_OWN_ASSETS = Path(__file__).parent / "assets"
_POLICY = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
_HEADERS = {
    "Content-Security-Policy": _POLICY + "script-src 'self'; style-src 'self'; connect-src 'self'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(queue: Queue, host: str, port: int | None, lang: str) -> None:
    """Print the page's address, and serve it until Ctrl-C."""
    say, token = Wording(lang), secrets.token_urlsafe(16)
    with _listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        shared = not ipaddress.ip_address(bound).is_loopback
        app = Flask(__name__, static_folder=None, template_folder=_OWN_ASSETS)
        app.register_blueprint(_pages(queue, say), url_prefix=f"/{token}")
        _guard(app, token, host, shared, say)
        # It would warn of every request that waits for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = create_server(app, sockets=[listener], threads=8, max_request_body_size=LARGEST_REQUEST)
        names = _own_addresses(listener.family) if ipaddress.ip_address(bound).is_unspecified else [host]
        urls = [f"  http://{f'[{name}]' if ':' in name else name}:{port}/{token}/" for name in names]
        print(
            say("review.open"),
            *urls,
            say("review.shared" if shared else "review.private"),
            sep="\n",
            flush=True,
        )
        server.run()


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError, TypeError):
            return socket.create_server((host, PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise UserError(
            f"Cannot listen on {host}: {error}. Give another --port, or this machine's address as --host."
        ) from None


def _own_addresses(family: int) -> list[str]:
    """Those at which another machine can reach this one."""
    found = (each.ip for adapter in ifaddr.get_adapters() for each in adapter.ips)
    addresses = (ipaddress.ip_address(each if isinstance(each, str) else each[0]) for each in found)
    usable = (each for each in addresses if not (each.is_loopback or each.is_link_local))
    version = 6 if family == socket.AF_INET6 else 4
    return [str(each) for each in usable if each.version == version] or ["localhost"]


def _guard(app: Flask, token: str, host: str, shared: bool, say: Wording) -> None:
    machine = socket.gethostname().lower()
    names = {"localhost", host.lower(), *([machine, f"{machine.partition('.')[0]}.local"] if shared else [])}

    def is_ours(authority: str) -> bool:
        """Another site can point its own name at this machine, but it cannot pose as a numeric address."""
        try:
            name = urlsplit(f"//{authority}").hostname or ""
            return name in names or ipaddress.ip_address(name).is_loopback or shared
        except ValueError:
            return False

    @app.before_request
    def check() -> None:
        authority = request.headers.get("Host", "")
        given = request.path[1:].partition("/")[0]
        if not secrets.compare_digest(given.encode(), token.encode()):
            abort(Response(say("review.wrong_token"), 403, mimetype="text/plain"))
        if not is_ours(authority) or request.origin not in (None, f"http://{authority}"):
            abort(Response(say("review.wrong_host"), 403, mimetype="text/plain"))

    @app.after_request
    def restrict(response: Response) -> Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.errorhandler(UserError)
    @app.errorhandler(ValueError)
    def refuse(error: Exception) -> Response:
        if isinstance(error, ValidationError):
            error = ValueError("; ".join(f"{[*each['loc']]}: {each['msg']}" for each in error.errors()))
        status = 503 if isinstance(error, UserError) else 400
        return Response(str(error).encode("utf-8", "replace"), status, mimetype="text/plain")


class _Sent(BaseModel, strict=True, extra="forbid"):
    """What the page posts."""

    editor: str = Field(pattern=r"\S", max_length=60)
    card: str = ""
    verdict: str = ""
    scores: dict[str, float] = {}
    note: str = ""
    marks: list[tuple[int, int]] = []


def _pages(queue: Queue, say: Wording) -> Blueprint:
    pages, deciding = Blueprint("review", __name__), threading.Lock()

    def decide() -> Findings:
        with deciding:
            return queue.decide()

    @pages.get("/")
    def page() -> str:
        words = {key.partition(".")[2]: text for key, text in say.phrases.items() if key.startswith("e.")}
        words |= {key: text for key, text in say.phrases.items() if key.startswith("review.")}
        return render_template("review.html", say=say, words=words, more=MORE, title=queue.benchmark.title)

    @pages.get("/review.css")
    def styles() -> Response:
        files = [ASSETS / "page.css", _OWN_ASSETS / "review.css"]
        return Response(map(Path.read_bytes, files), mimetype="text/css")

    @pages.get("/review.js")
    def script() -> Response:
        files = [ASSETS / "marks.js", _OWN_ASSETS / "review.js"]
        return Response(map(Path.read_bytes, files), mimetype="text/javascript")

    @pages.post("/<any(next, label, skip, undo, more):action>")
    def act(action: str) -> dict[str, Any]:
        """Every action is answered with the editor's next card."""
        sent, undone = _Sent.model_validate_json(request.get_data()), []
        if action == "label":
            queue.label(sent.editor, sent.card, sent.verdict, sent.scores, sent.note, sent.marks)
        elif action == "skip":
            queue.skip(sent.editor, sent.card)
        elif action == "undo":
            undone = queue.undo(sent.editor)
        elif action == "more":
            queue.extend(MORE)
        card = queue.next(sent.editor)
        return {
            "card": card and _shown_card(card, queue.benchmark, say),
            "progress": asdict(queue.progress(sent.editor)),
            "undone": [
                {name: getattr(label, name) for name in ("facet", "score", "verdict", "note", "marks")}
                for label in undone
            ],
        }

    @pages.get("/status")
    def status() -> dict[str, Any]:
        """It names no model, since the editor is still labelling. It waits for no other request."""
        if deciding.locked():
            return {}
        pick = decide().benchmarks[0].pick
        return {"settled": pick.level == "sure" and pick.rests_on_labels}

    @pages.get("/decision")
    def decision() -> dict[str, Any]:
        found = decide().benchmarks[0]
        advice = advise(found, say)
        return {
            "level": found.pick.level,
            "claim": advice.claim,
            "because": [advice.odds, advice.figures],
            "warnings": advice.warnings,
            "others": [[each.run.label, each.reason] for each in advice.dropped],
            "basis": advice.basis,
        }

    @pages.get("/report")
    def report() -> Response:
        findings = decide()
        scripts = (hashlib.sha256(path.read_text("utf-8").encode()).digest() for path in ASSETS.glob("*.js"))
        allowed = " ".join(f"'sha256-{base64.b64encode(each).decode()}'" for each in scripts)
        policy = {"Content-Security-Policy": f"{_POLICY}script-src {allowed}; style-src 'unsafe-inline'"}
        content = report_page(findings, build_sections(findings, say), say)
        return Response(content.encode("utf-8", "replace"), headers=policy, mimetype="text/html")

    return pages


def _shown_card(card: Card, benchmark: Benchmark, say: Wording) -> dict[str, Any]:
    """It holds neither the model's name nor the judge's rating."""
    answer, fields = card.record.answer, _fields(benchmark, card.record, say)
    source = benchmark.source_text(answer.item)
    return {
        "id": card.id,
        "article": card.article,
        "source": source,
        "headline": fields.pop("published_title", "") if source else "",
        "fields": [[say.get(f"field.{name}", name), text] for name, text in fields.items() if text != source],
        "answer": answer.text,
        **shown_flags(card.record, source, say),
        "sentences": [
            {"start": start, "end": end, "passage": nearest_passage(source, answer.text, (start, end))}
            for start, end in (sentence_spans(answer.text)[:_SENTENCES] if source else ())
        ],
        "verdict": card.takes_verdict,
        "facets": [
            _facet(grader, answer.item, say)
            for name, grader in card.facets.items()
            if not (card.takes_verdict and name == VERDICT_FACET)
        ],
    }


def _fields(benchmark: Benchmark, record: Record, say: Wording) -> dict[str, str]:
    """A task's columns make sense only with the prompt around them, so that stands in for those it holds."""
    item, fields = record.answer.item, shown_fields(benchmark, record)
    used, asked = benchmark.shown(item), benchmark.question(record.answer)
    if used is None or not asked or benchmark.source_text(item):
        return fields
    rest = {name: text for name, text in fields.items() if not (name in used and text in asked)}
    return {say("review.prompt"): asked} | rest


def _facet(grader: Grader, item: Item, say: Wording) -> dict[str, Any]:
    title = grader.title_zh if say.lang == "zh" else grader.title
    return {
        "name": grader.name,
        "title": say.name(title) if title == grader.name else title,
        "rubric": grader.rubric(item),
        "low": grader.scale.low,
        "high": grader.scale.high,
    }
