"""OpenTelemetry spans over OTLP/HTTP, or in a file: a trace for a capture, a span for a call."""

import logging
import os
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import version
from typing import Any, BinaryIO
from urllib.parse import SplitResult, urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanLimits
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import count, one_line
from wirewitness.capture import Call
from wirewitness.capture.listing import with_prompts
from wirewitness.export import genai
from wirewitness.export.findings import FindingsByCall
from wirewitness.export.masked_capture import MaskedCapture
from wirewitness.export.values import storable
from wirewitness.secrets.by_pattern import mask_url
from wirewitness.stats import Sample, samples_of_calls

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_FINDING = "wirewitness.finding"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_BATCH_SPANS, _BATCH_CHARACTERS = 512, 1 << 20


def with_content() -> bool:
    return os.environ.get(CONTENT, "").strip().lower() in ("true", "span_only", "span_and_event")


def write(capture: MaskedCapture, file: BinaryIO) -> None:
    """Protobuf messages merge when joined, so the file is one export request."""
    file.writelines(encode_spans(batch).SerializeToString() for batch in _batches(capture))


def send(capture: MaskedCapture, url: str | None) -> str:
    """Send to `url`, or where the OTEL_* variables say. Returns the URL that took the spans."""
    _check_variables()
    if url and not _checked(url, "-o").path.strip("/"):
        url = urlsplit(url)._replace(path="/v1/traces").geturl()
    if not url and (name := next(filter(os.environ.get, _ENDPOINTS), None)):
        _checked(os.environ[name], name)
    logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)  # We say it, once.
    with _Session() as session:
        exporter, sent = OTLPSpanExporter(url, session=session), 0
        for batch in _batches(capture):
            if exporter.export(batch) is not SpanExportResult.SUCCESS or session.problem:
                problem = session.problem or "a span is too large to send"
                so_far = f"It had taken {count(sent, 'span')}." if sent else ""
                raise UserError(f"Cannot export to {session.url}: {problem}.", so_far)
            sent += len(batch)
    return session.url


def _checked(url: str, source: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it needs http:// or https:// and a host")
        parts.hostname.encode("idna")
    except ValueError as error:
        problem = f"The URL in {source} is not valid: {one_line(mask_url(str(error)))}."
        raise UserError(problem, "Give one such as http://localhost:4318.") from None
    return parts


def _check_variables() -> None:
    for name in ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        if (protocol := os.environ.get(name, "").strip()) == "grpc":
            hint = "Set it to http/protobuf and name the receiver's HTTP port, usually 4318."
            raise UserError(f"{name} is grpc, and spans are sent over HTTP.", hint)
        if protocol:
            return


class _Session(requests.Session):
    """This notes why a request failed, as the exporter takes redirects and refusals for success."""

    url = "the receiver"
    problem: str | None = None

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        self.url = mask_url(url)
        try:
            response = super().request(method, url, *args, **options)
        except (OSError, ValueError) as error:
            self.problem = _root_cause(error)
            raise
        self.problem = _refusal(response)
        return response


def _root_cause(error: BaseException) -> str:
    if cause := error.__cause__ or error.__context__:
        return _root_cause(cause)
    return one_line(mask_url(getattr(error, "strerror", None) or str(error)), 200)


def _refusal(response: requests.Response) -> str | None:
    if response.status_code >= 300:
        return f"it answered {response.status_code} {one_line(response.reason or '')}".rstrip()
    if response.content.strip() == b"{}":
        return None
    try:
        refused = ExportTraceServiceResponse.FromString(response.content).partial_success
    except DecodeError:
        return f"its answer is not OTLP ({one_line(response.text, 40)})"
    if refused.rejected_spans:
        spans = count(refused.rejected_spans, "span")
        return f"it rejected {spans} ({one_line(refused.error_message, 200)})"
    return None


def _batches(capture: MaskedCapture) -> Iterator[list[ReadableSpan]]:
    batch, size = [], 0
    for span in _Trace(capture).spans():
        batch.append(span)
        size += sum(len(it) for it in (span.attributes or {}).values() if isinstance(it, str))
        if len(batch) == _BATCH_SPANS or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class _Trace:
    """Ids follow from the capture, so a second export gives the same spans and not new ones."""

    def __init__(self, capture: MaskedCapture) -> None:
        self._findings = FindingsByCall(capture)
        self._capture, self._first = capture, capture.call(1)
        self._seed = repr((self._first.head.started, self._first.url, self._first.reply.id))
        ours = Resource.create({"service.name": "wirewitness"})
        self._resource = ours.merge(OTELResourceDetector().detect())
        self._scope = InstrumentationScope("wirewitness", version("wirewitness"))
        self._longest = SpanLimits().max_span_attribute_length

    def spans(self) -> Iterator[ReadableSpan]:
        """Token counts, warm-ups and traffic that is no model call make none without a finding."""
        start = end = self._first.head.started
        for call in with_prompts(self._capture):
            samples = list(samples_of_calls([call]))
            if samples or self._findings.of(call.number):
                start, end = min(start, call.head.started), max(end, _end(call))
                yield self._of_call(call, samples[0] if samples else None)
        name = self._capture.path.resolve().name
        run = {
            "wirewitness.capture": name,
            "wirewitness.agent": self._findings.agent,
            "wirewitness.verdict": self._findings.verdict,
        }
        yield self._span(0, f"capture {name}", run, start, end)

    def _of_call(self, call: Call, sample: Sample | None) -> ReadableSpan:
        findings = self._findings.of(call.number)
        causes = sorted({finding["cause"] for finding in findings} - {None})
        values: genai.Attributes = {
            "wirewitness.call": call.number,
            "wirewitness.audit_status": self._findings.status(call.number),
            "wirewitness.causes": causes or None,
        }
        name, error = f"call {call.number}", None
        if sample:
            values |= genai.attributes(call, sample)
            values |= genai.content(call) if with_content() else {}
            name = f"{values['gen_ai.operation.name']} {call.prompt.model or ''}".rstrip()
            error = call.reply.error or "the reply was cut short" if sample.failed else None
        return self._span(call.number, name, values, call.head.started, _end(call), error)

    def _span(
        self,
        number: int,
        name: str,
        values: genai.Attributes,
        start: float,
        end: float,
        error: str | None = None,
    ) -> ReadableSpan:
        """Number 0 is the root. Each finding is an event at the span's end."""
        findings = (
            {f"{_FINDING}.{key}": value for key, value in finding.items()}
            for finding in self._findings.of(number)
        )
        return ReadableSpan(
            storable(name),
            self._context(number),
            parent=self._context(0) if number else None,
            resource=self._resource,
            attributes=self._bounded(values),
            events=[Event(_FINDING, self._bounded(it), _nanoseconds(end)) for it in findings],
            kind=SpanKind.CLIENT if number else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR, storable(error)) if error else Status(),
            start_time=_nanoseconds(start),
            end_time=_nanoseconds(end),
            instrumentation_scope=self._scope,
        )

    def _bounded(self, values: genai.Attributes) -> BoundedAttributes:
        known = {key: value for key, value in storable(values).items() if value is not None}
        return BoundedAttributes(attributes=known, max_value_len=self._longest)

    def _context(self, number: int) -> SpanContext:
        trace, span = (sha256(f"{self._seed}{it}".encode()).digest() for it in ("", number))
        ids = int.from_bytes(trace[:16]), int.from_bytes(span[:8])
        return SpanContext(*ids, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000


def _end(call: Call) -> float:
    return call.head.started + max(0, call.duration or 0)
