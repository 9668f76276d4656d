"""Fetching feeds and pages, and turning their bytes into text.

Requests are paced, limited in time and size, and held to the hosts that are allowed.
"""

from __future__ import annotations

import json
import math
import re
import string
import time
from collections.abc import Callable, Collection, Mapping
from concurrent import futures
from contextlib import suppress
from threading import Thread
from typing import NamedTuple
from urllib.parse import quote, urljoin

import requests
from protego import Protego
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, PositiveInt
from urllib3.util import Url, parse_url

from .. import __version__
from ..messages import UserError, notice
from ..models.api.model import retry_after
from ..redact import shown_url, without_login
from ..tables.documents import stated_encodings

_AGENT = f"newseval/{__version__}"
_REDIRECTS = 5
_PORTS = {"http": 80, "https": 443}

_CUT = re.compile(r"\ufffd(?:<|\]\]>|\.\.\.|…)")
# Any bytes pass for Windows-1252, but Western text seldom has three special characters in a row.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f\xa0]{3,}")

Guard = Callable[[Url], None]


class Limits(BaseModel, frozen=True):
    """The config's `daily_oracle.feeds`."""

    seconds_between: NonNegativeFloat
    timeout: PositiveFloat
    max_megabytes: PositiveFloat
    max_pages: PositiveInt
    quiet_days: PositiveInt

    def check_size(self, size: int, what: str) -> None:
        if size > self.max_megabytes * 1e6:
            raise UserError(
                f"{what} is larger than {self.max_megabytes:g} MB. If that is as it should be, raise "
                "daily_oracle.feeds.max_megabytes in config/eval_config.json."
            )


class Outage(UserError):
    """A fault that the next run may not meet."""


class Page(NamedTuple):
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    def text(self) -> str:
        return decoded(self.body, shown_url(self.url), self.headers.get("content-type", ""))


def decoded(data: bytes, name: str, content_type: str = "") -> str:
    """A feed's or page's text. The server and the document may each state an encoding, and be wrong.

    Other encodings seldom form UTF-8's characters by chance, so that is tried first.
    A few bad bytes, as where a teaser was cut inside a character, spoil only themselves.
    """
    if (marked := json.detect_encoding(data)) != "utf-8":
        return data.decode(marked, "replace")
    # Servers say ISO-8859-1 when nobody told them anything, so it comes last.
    stated = sorted(stated_encodings(data, content_type), key=lambda codec: codec == "cp1252")
    fits = {codec: _fit(data, codec) for codec in ("utf-8", *stated)}
    if fits[best := max(fits, key=fits.__getitem__)] >= 0:
        return data.decode(best, "replace")
    import chardet

    if not (detected := chardet.detect(data)["encoding"]):
        raise UserError("this is not text in any known encoding. Check the address.")
    if detected != "utf-8":
        notice(f"{name} does not state its true encoding, and was read as {detected}.")
    return data.decode(detected, "replace")


def _fit(data: bytes, codec: str) -> int:
    """1 if most characters beyond ASCII read well, -1 if most do not, and 0 if nothing tells."""
    text = _CUT.sub("", data.decode(codec, "replace"))
    bad = len("".join(_NOT_WESTERN.findall(text))) if codec == "cp1252" else text.count("\ufffd")
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    return (good > bad) - (good < bad)


class Web:
    """An HTTP client that pauses between its requests to each host, and for as long as the host asks."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._free_at: dict[str | None, float] = {}
        self._robots: dict[str, Protego] = {}

    def feed(self, url: str, headers: Mapping[str, str]) -> Page:
        """A reply of status 200 or 304, at the second try if need be."""
        with suppress(Outage):
            return self._get(url, headers, lambda address: None)
        return self._get(url, headers, lambda address: None)

    def page(self, url: str, guard: Guard) -> Page:
        """A page that both `guard` and the site's robots.txt allow."""

        def check(address: Url) -> None:
            guard(address)
            if not self._rules(f"{address.scheme}://{address.netloc}", guard).can_fetch(address.url, _AGENT):
                raise UserError(f"the robots.txt of {address.netloc} forbids the page. Ask its publisher.")

        return self._get(url, {}, check)

    def _rules(self, site: str, guard: Guard) -> Protego:
        """By RFC 9309, a site without the file allows everything, and one that is down nothing."""
        if site not in self._robots:
            try:
                rules = self._get(f"{site}/robots.txt", {}, guard).body
            except Outage:
                raise
            except UserError:
                rules = b""
            self._robots[site] = Protego.parse(rules.decode("utf-8-sig", "replace"))
        return self._robots[site]

    def _get(self, url: str, headers: Mapping[str, str], guard: Guard) -> Page:
        """`guard` sees each address, a redirect's too, before it is asked."""
        # One session, since a redirect may set a cookie that its target needs.
        with _Session() as session:
            session.headers.update({"User-Agent": _AGENT, **headers})
            for _ in range(_REDIRECTS + 1):
                address = _address(url)
                guard(address)
                page = self._paced(session, address)
                if page.status in (200, 304):
                    return page
                if page.status // 100 != 3 or "location" not in page.headers:
                    kind = Outage if page.status in (408, 429) or page.status >= 500 else UserError
                    raise kind(f"the server answered HTTP {page.status}. Check the address, or try later.")
                try:
                    url = urljoin(address.url, quote(page.headers["location"], string.punctuation, "latin-1"))
                except ValueError:
                    url = ""
        raise UserError(f"the server redirects more than {_REDIRECTS} times. Check the address.")

    def _paced(self, session: requests.Session, address: Url) -> Page:
        limits, asked_for = self.limits, 0.0
        pause = self._free_at.get(address.host, -math.inf) - time.monotonic()
        if pause > max(limits.timeout, limits.seconds_between):
            raise Outage(f"the server asks for a pause of {pause:,.0f} s (Retry-After). Try later.")
        time.sleep(max(0.0, pause))
        # `requests` times each read and not the whole, so a reply that trickles in is left to its thread.
        reply: futures.Future[Page] = futures.Future()
        Thread(target=self._once, args=(session, address.url, reply), daemon=True).start()
        try:
            page = reply.result(limits.timeout)
            if page.status not in (200, 304):
                asked_for = retry_after(page.headers) or 0
            return page
        except futures.TimeoutError:
            raise Outage(
                f"no whole reply came within {limits.timeout:g} s. Try later, or raise "
                "daily_oracle.feeds.timeout in config/eval_config.json."
            ) from None
        except (OSError, ValueError) as error:
            # The error's own text repeats the address, with any token in it.
            raise Outage(f"the connection failed ({type(error).__name__}). Check the address.") from None
        finally:
            self._free_at[address.host] = time.monotonic() + max(limits.seconds_between, asked_for)

    def _once(self, session: requests.Session, url: str, reply: futures.Future[Page]) -> None:
        body = bytearray()
        try:
            with session.get(url, stream=True, timeout=self.limits.timeout + 1) as response:
                for chunk in response.iter_content(1 << 16) if response.status_code == 200 else ():
                    body += chunk
                    self.limits.check_size(len(body), "the reply")
            reply.set_result(Page(without_login(url), response.status_code, response.headers, bytes(body)))
        except Exception as error:
            reply.set_exception(error)


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even with `allow_redirects=False`, a session would read a redirect's whole body."""


def _address(url: str) -> Url:
    """Parse a URL as the library that connects will, since another parser may see another host."""
    try:
        address = parse_url(requests.Request("GET", url).prepare().url or "")
        if address.scheme in _PORTS and address.host:
            return address
    except ValueError:
        pass
    raise UserError("the address is not an http(s) URL, and no other kind is followed.")


def host_guard(feed: str | None, listed: Collection[str]) -> Guard:
    """Lets through the feed's host, on its own port or the web's usual two, and the hosts listed."""
    addresses = [_address(host if "://" in host else f"http://{host}") for host in listed]
    allowed = {(address.host, address.port) for address in addresses}
    if feed:
        own = _address(feed)
        allowed |= {(own.host, port) for port in (own.port, *_PORTS.values()) if port}

    def check(address: Url) -> None:
        if not allowed & {(address.host, None), (address.host, address.port or _PORTS[str(address.scheme)])}:
            raise UserError(
                f"{address.netloc} is not the feed's host. To trust it, pass --allow_host {address.netloc}."
            )

    return check
