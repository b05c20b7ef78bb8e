"""A read-only WSGI view of live models: the page, its data, and Prometheus metrics."""

import gzip
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

import waitress
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import gzip_accepted
from prometheus_client.registry import Collector

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.cli.latest import Latest
from streammetrics.integrations.prometheus import MetricsCollector
from streammetrics.readouts import naming
from streammetrics.report import live
from streammetrics.snapshots.fleet import Fleet

logger = logging.getLogger("streammetrics")

Source = Callable[[], Fleet]
_Headers = list[tuple[str, str]]

_THREADS = 16
_MOST_VIEWERS = 12  # That wait for data at once. The other threads stay free for scrapes.


class _Answer(NamedTuple):
    status: str
    headers: _Headers
    body: bytes


class _Text:
    """A body that many requests share, so it is compressed once."""

    def __init__(self, kind: str, text: str) -> None:
        self._kind, self._plain = kind, text.encode(errors="replace")
        self._zipped = gzip.compress(self._plain, compresslevel=3)

    def answer(self, request: WSGIEnvironment, status: str = "200 OK") -> _Answer:
        headers = [("Content-Type", f"{self._kind}; charset=utf-8"), ("Vary", "Accept-Encoding")]
        if gzip_accepted(request.get("HTTP_ACCEPT_ENCODING", "")):
            return _Answer(status, [*headers, ("Content-Encoding", "gzip")], self._zipped)
        return _Answer(status, headers, self._plain)


class _Reading(Collector):
    """Every source as of one moment, with its series worked out."""

    def __init__(self, fleets: dict[str, Fleet], families: list[Metric], began: float) -> None:
        self.fleets, self._families, self._began = fleets, families, began
        self.pages: dict[live.Choices, _Text] = {}

    def collect(self) -> Iterator[Metric]:
        yield from self._families
        yield GaugeMetricFamily(
            "streammetrics_reading_age_seconds",
            "How long ago the server began to read what it serves.",
            time.monotonic() - self._began,
        )


class Site:
    """Serves sources by model name; a single one may be named "", for series without `model`.

    Sources are called on one background thread, and all requests share what it found.
    """

    def __init__(
        self,
        sources: Mapping[str, Source],
        threshold: float | None = None,
        reference: Mergeable | Mapping[str, Mergeable] | None = None,
        refresh: int = 15,
        metrics: Sequence[str] = (),
        patience: float = 0.5,
    ) -> None:
        for name in metrics:
            naming.check_known(name)
        if isinstance(reference, Mergeable):
            reference = dict.fromkeys(sources, reference)
        self._sources, self._references = dict(sources), dict(reference or {})
        self._threshold, self._refresh, self._asked = threshold, refresh, list(metrics)
        self._logged: set[str] = set()
        self._readings = Latest(self._read, patience)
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
                return self._exposed(request)
            case "/":
                return self._shell.answer(request)
            case "/data.json":
                return self._data(request)
        return _refusal(request, "404 Not Found", "Try / or /metrics.")

    def _exposed(self, request: WSGIEnvironment) -> _Answer:
        """The client library picks the format and the compression, but refuses HEAD."""
        registry, starts = CollectorRegistry(auto_describe=True), list[tuple[str, _Headers]]()
        registry.register(self._readings.get())
        body = make_wsgi_app(registry)(
            request | {"REQUEST_METHOD": "GET"}, lambda *start: starts.append(start)
        )
        return _Answer(*starts[0], b"".join(body))

    def _read(self) -> _Reading:
        began = time.monotonic()
        fleets = {name: source() for name, source in self._sources.items()}
        self._log_what_is_new(fleets.values())
        collector = MetricsCollector(
            fleets, threshold=self._threshold, reference=self._references, metrics=self._asked
        )
        return _Reading(fleets, list(collector.collect()), began)

    def _log_what_is_new(self, fleets: Iterable[Fleet]) -> None:
        warnings = {warning for fleet in fleets for warning in fleet.warnings()}
        for warning in sorted(warnings - self._logged):
            logger.warning("%r", warning)
        self._logged = warnings

    @cached_property
    def _shell(self) -> _Text:
        return _Text("text/html", live.shell("Live metrics", self._refresh))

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
            if choices not in reading.pages:
                text = live.data(
                    reading.fleets, self._references, self._threshold, self._asked, choices
                )
                reading.pages[choices] = _Text("application/json", text)
            return reading.pages[choices]


def _refusal(request: WSGIEnvironment, status: str, why: str) -> _Answer:
    return _Text("text/plain", f"{why}\n").answer(request, status)


def listen(site: Site, host: str, port: int) -> None:
    """Serve until interrupted."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    site.start()
    try:
        waitress.serve(site, host=host, port=port, threads=_THREADS)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot listen on {host}:{port}: {error}") from None
