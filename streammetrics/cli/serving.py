"""A read-only WSGI view of live models: the page, its data, and Prometheus metrics."""

import gc
import gzip
import logging
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

import waitress
from prometheus_client.exposition import gzip_accepted

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.analysis.query import Query
from streammetrics.cli.latest import Latest
from streammetrics.cli.readings import Reading, Readings, Source
from streammetrics.report import live

_Headers = list[tuple[str, str]]

_THREADS = 16
_ALLOCATIONS_PER_COLLECTION = 20_000
_MOST_VIEWERS = 12  # That wait for data at once. The other threads stay free for scrapes.


class _Answer(NamedTuple):
    status: str
    headers: _Headers
    body: bytes


class _Text:
    """A body that many requests may share, so it is compressed once."""

    def __init__(self, kind: str, body: bytes) -> None:
        self._kind, self._plain = kind, body

    @classmethod
    def of(cls, kind: str, text: str) -> "_Text":
        return cls(f"{kind}; charset=utf-8", text.encode(errors="replace"))

    @cached_property
    def _zipped(self) -> bytes:
        return gzip.compress(self._plain, compresslevel=1)

    def answer(self, request: WSGIEnvironment, status: str = "200 OK") -> _Answer:
        headers = [("Content-Type", self._kind), ("Vary", "Accept-Encoding")]
        if gzip_accepted(request.get("HTTP_ACCEPT_ENCODING", "")):
            return _Answer(status, [*headers, ("Content-Encoding", "gzip")], self._zipped)
        return _Answer(status, headers, self._plain)


class Site:
    """Serves sources by model name; a single one may be named "", for series without `model`.

    Sources are called on one background thread, and all requests share what it found.
    """

    def __init__(
        self,
        sources: Mapping[str, Source],
        query: Query | None = None,
        references: Mapping[str, Mergeable] | None = None,
        refresh: int = 15,
        patience: float = 0.5,
        same_rows: bool = False,
    ) -> None:
        self._query, self._refresh = query or Query(), refresh
        readings = Readings(sources, self._query, references or {}, same_rows)
        self._readings = Latest(readings.next, patience)
        self._drawn_from: Reading | None = None
        self._pages: dict[live.Choices, _Text] = {}
        self._drawing, self._viewers = threading.Lock(), threading.Semaphore(_MOST_VIEWERS)

    def start(self) -> None:
        """Begin to read, so that the first request need not wait for it."""
        self._readings.start()

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        try:
            status, headers, body = self._answer(request)
        except (OSError, ValueError) as error:
            status, headers, body = _refusal(request, "503 Service Unavailable", str(error))
        headers += [
            ("Content-Length", str(len(body))),
            ("X-Content-Type-Options", "nosniff"),
            ("Cache-Control", "no-store"),
            ("Allow", "GET, HEAD"),
        ]
        respond(status, headers)
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    def _answer(self, request: WSGIEnvironment) -> _Answer:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return _refusal(request, "405 Method Not Allowed", "This server is read-only.")
        match request["PATH_INFO"]:
            case "/metrics":
                exposed = self._readings.get().exposed(request.get("HTTP_ACCEPT", ""))
                return _Text(*exposed).answer(request)
            case "/":
                return self._shell.answer(request)
            case "/data.json":
                return self._data(request)
        return _refusal(request, "404 Not Found", "Try / or /metrics.")

    @cached_property
    def _shell(self) -> _Text:
        return _Text.of("text/html", live.shell("Live metrics", self._refresh))

    def _data(self, request: WSGIEnvironment) -> _Answer:
        """Readers who chose alike share it. It is made one at a time, to leave scrapes room."""
        try:
            choices = live.Choices.parse(request.get("QUERY_STRING", ""))
        except ValueError as error:
            return _refusal(request, "400 Bad Request", str(error))
        if not self._viewers.acquire(blocking=False):
            return _refusal(request, "503 Service Unavailable", "Too many pages wait for data.")
        try:
            return self._drawn(choices).answer(request)
        finally:
            self._viewers.release()

    def _drawn(self, choices: live.Choices) -> _Text:
        reading = self._readings.get()
        with self._drawing:
            if reading is not self._drawn_from:
                self._drawn_from, self._pages = reading, {}
            if choices not in self._pages:
                gate = reading.comparison, reading.requirements
                text = live.data(reading.looks, *gate, self._query, choices)
                self._pages[choices] = _Text.of("application/json", text)
            return self._pages[choices]


def _refusal(request: WSGIEnvironment, status: str, why: str) -> _Answer:
    return _Text.of("text/plain", f"{why}\n").answer(request, status)


def listen(site: Site, host: str, port: int) -> None:
    """Serve until interrupted."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # A fleet's steps are a million objects, which the collector would keep going through.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    site.start()
    try:
        waitress.serve(site, host=host, port=port, threads=_THREADS)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot listen on {host}:{port}: {error}") from None
