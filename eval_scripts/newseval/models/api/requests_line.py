"""The line to every host but OpenAI's and Azure's.

It uses the adapter of `requests` without a session: no redirect can carry a key to another host, no
`.netrc` replaces the key, and the environment is read once and not for each request.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from ._connection import Line, Response, Target, broken
from .faults import Fault


def prepare(target: Target) -> Callable[[], Line]:
    headers = {**requests.utils.default_headers(), **target.headers}
    request = requests.Request("POST", target.url, headers).prepare()
    del request.headers["Content-Length"]
    with requests.Session() as session:
        found = session.merge_environment_settings(target.url, {}, None, None, None)

    def open_line() -> Line:
        return _RequestsLine(target, request, found["proxies"], found["verify"])

    # Faults in the proxy or certificate settings show here, before any worker starts.
    open_line().close()
    return open_line


class _RequestsLine(Line):
    def __init__(self, target: Target, request: requests.PreparedRequest, proxies: Any, verify: Any) -> None:
        super().__init__(target.timeout)
        self._adapter = HTTPAdapter(pool_connections=1, pool_maxsize=1)
        pool: Any = self._adapter.get_connection_with_tls_context(request, verify, proxies)
        self._pool = pool
        self._adapter.cert_verify(self._pool, target.url, verify, None)
        self._path = self._adapter.request_url(request, proxies)
        self._headers = dict(request.headers)
        self._timeouts = urllib3.Timeout(connect=target.connect_timeout, read=target.timeout)
        self._connected = False
        line = self

        class Connection(pool.ConnectionCls):
            def connect(self) -> None:
                line._connected = False
                super().connect()
                # Inside a TLS tunnel the socket is wrapped once more.
                line.socket = getattr(self.sock, "socket", self.sock)
                line._connected = True

        pool.ConnectionCls = Connection

    def _send(self, body: bytes) -> Response | Fault:
        try:
            reply = self._pool.urlopen(
                "POST",
                self._path,
                body,
                self._headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=self._timeouts,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            return broken(error, self._connected)
        return Response(reply.status, reply.headers, reply.data)

    def close(self) -> None:
        self._pool.close()
        self._adapter.close()
