"""What Talon sends to other systems, as their own packages read it."""

import base64
import json
import os
import threading
import unittest
import urllib.request
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
from opentelemetry import propagate
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_WARN
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from scripting import KEY, PROXY, TALON, will_answer
from slack_sdk.models.blocks import Block, SectionBlock
from standardwebhooks import Webhook, WebhookVerificationError
from talon_site import eventually

PROMPT = "a prompt that must stay private"
# This is valid base64 too, so the library takes it and finds another key in it.
PLAIN_SECRET = "plainwordsplainwords"
STANDARD_SECRET = "whsec_" + base64.b64encode(b"a key of twenty-four bytes").decode()
CONFIG = """
public_url: https://talon.example.com
webhooks:
  - {name: chat, format: slack, url: "ORIGIN/slack"}
  - {name: plain, url: "ORIGIN/plain", secret_name: plain}
  - {name: standard, url: "ORIGIN/standard", secret_name: standard}
exporters:
  - {name: logs, format: otlp_logs, url: "ORIGIN"}
  - name: traces
    format: otlp_traces
    url: "ORIGIN"
    secret_headers: {Authorization: collector}
"""

received = defaultdict(list)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        received[self.path].append((dict(self.headers), body))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def call(method, path, body=None, key=os.environ["ADMIN_KEY"]):
    data = None if body is None else json.dumps(body).encode()
    headers = {"authorization": f"Bearer {key}"}
    request = urllib.request.Request(TALON + path, data, headers, method=method)
    with urllib.request.urlopen(request) as response:
        return response.read().decode()


def attributes_of(item):
    return {
        pair.key: getattr(pair.value, pair.value.WhichOneof("value"))
        for pair in item.attributes
    }


def make_calls():
    """Makes a call that is retried, a stream and a denied call, and returns their span."""
    client = openai.OpenAI(base_url=f"{PROXY}/openai/v1", api_key=KEY, max_retries=0)
    with TracerProvider().get_tracer("app").start_as_current_span("work") as span:
        headers = {"x-talon-session-id": "s-1"}
        propagate.inject(headers)
        messages = [{"role": "user", "content": PROMPT}]
        asked = {"messages": messages, "max_tokens": 99, "extra_headers": headers}
        will_answer({}, status=503)
        client.chat.completions.create(model="gpt-4o-mini", **asked)
        list(client.chat.completions.create(model="gpt-4o-mini", stream=True, **asked))
        try:
            client.chat.completions.create(model="o3", **asked)
        except openai.PermissionDeniedError:
            return span.get_span_context()
    raise AssertionError("a blocked model was allowed")


class Monitoring(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cls.addClassCleanup(server.server_close)
        cls.addClassCleanup(server.shutdown)
        call("PUT", "/v1/secrets/plain", {"value": PLAIN_SECRET})
        call("PUT", "/v1/secrets/standard", {"value": STANDARD_SECRET})
        call("PUT", "/v1/secrets/collector", {"value": "Bearer of-the-collector"})
        origin = f"http://127.0.0.1:{server.server_port}"
        with open(os.environ["CONFIG_FILE"], "a") as file:
            file.write(CONFIG.replace("ORIGIN", origin))
        assert json.loads(call("POST", "/v1/config/reload"))["errors"] == []

        cls.caller = make_calls()
        arguments = {"order": "A-1", "eur": 40}
        refund = {"operation_id": "op-1", "action": "refund", "arguments": arguments}
        call("POST", "/v1/action-operations", refund, KEY)
        eventually(
            lambda: all(
                webhook["backlog"] == 0
                for webhook in json.loads(call("GET", "/v1/webhooks"))
            )
        )
        export = call("GET", "/v1/evidence/export?format=ndjson")
        cls.evidence = [json.loads(line) for line in export.splitlines()]

    def read_otlp(self, path, message):
        """Merges the requests at a path into one message, which may have no unknown field."""
        for headers, body in received[path]:
            self.assertEqual(headers["content-type"], "application/x-protobuf")
            self.assertNotIn(PROMPT.encode(), body)
            message.MergeFromString(body)
        size = message.ByteSize()
        message.DiscardUnknownFields()
        self.assertEqual(message.ByteSize(), size)
        return message

    def spans(self):
        batches = self.read_otlp("/v1/traces", ExportTraceServiceRequest())
        resource = batches.resource_spans[0].resource
        self.assertEqual(attributes_of(resource)["service.name"], "talon")
        return [
            span
            for batch in batches.resource_spans
            for span in batch.scope_spans[0].spans
        ]

    def test_each_try_is_a_child_of_the_callers_span(self):
        failed, retried, streamed, denied = spans = self.spans()
        headers, _ = received["/v1/traces"][0]
        self.assertEqual(headers["authorization"], "Bearer of-the-collector")
        self.assertEqual(len({span.span_id for span in spans}), 4)
        records = {record["id"]: record for record in self.evidence}
        for span in spans:
            self.assertEqual(span.trace_id.hex(), f"{self.caller.trace_id:032x}")
            self.assertEqual(span.parent_span_id.hex(), f"{self.caller.span_id:016x}")
            self.assertEqual(span.kind, Span.SPAN_KIND_CLIENT)
            record = records[attributes_of(span)["talon.evidence.id"]]
            self.assertEqual(record["trace_id"], span.trace_id.hex())
        for span, error in [(failed, "503"), (denied, "model_not_allowed")]:
            self.assertEqual(span.status.code, Status.STATUS_CODE_ERROR)
            self.assertEqual(attributes_of(span)["error.type"], error)
        self.assertEqual(retried.name, "chat gpt-4o-mini")
        self.assertEqual(retried.status.code, Status.STATUS_CODE_UNSET)
        self.assertLess(retried.start_time_unix_nano, retried.end_time_unix_nano)
        expected = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.agent.name": "a",
            "gen_ai.conversation.id": "s-1",
            "gen_ai.request.model": "gpt-4o-mini",
            "gen_ai.request.max_tokens": 99,
            "gen_ai.usage.input_tokens": 50,
            "gen_ai.usage.output_tokens": 40,
            "talon.cost.amount": 0.45,
        }
        for span in (retried, streamed):
            found = attributes_of(span)
            self.assertEqual({key: found.get(key) for key in expected}, expected)
            self.assertEqual(found["gen_ai.request.stream"], span is streamed)
            has_first_chunk = "gen_ai.response.time_to_first_chunk" in found
            self.assertEqual(has_first_chunk, span is streamed)

    def test_the_logs_are_all_the_evidence_and_a_denial_leads_to_its_span(self):
        batches = self.read_otlp("/v1/logs", ExportLogsServiceRequest()).resource_logs
        logs = [log for batch in batches for log in batch.scope_logs[0].log_records]
        bodies = [json.loads(log.body.string_value) for log in logs]
        self.assertEqual(bodies, self.evidence)
        (denial,) = [log for log in logs if log.severity_number == SEVERITY_NUMBER_WARN]
        reason_code = attributes_of(denial)["talon.reason_code"]
        self.assertEqual(reason_code, "model_not_allowed")
        span = self.spans()[-1]
        self.assertEqual(denial.trace_id, span.trace_id)
        self.assertEqual(denial.span_id, span.span_id)

    def test_slacks_own_classes_take_the_message_as_it_is(self):
        ((_, body),) = received["/slack"]
        blocks = json.loads(body)["blocks"]
        self.assertEqual(len(blocks), 3)
        for block in blocks:
            parsed = Block.parse(block)
            self.assertIsInstance(parsed, SectionBlock)
            # This validates the block too.
            self.assertEqual(parsed.to_dict(), block)

    def test_the_official_library_reads_a_secret_without_its_prefix_differently(self):
        ((headers, body),) = received["/standard"]
        notice = Webhook(STANDARD_SECRET).verify(body, headers)
        self.assertEqual(notice["type"], "approval.requested")
        ((headers, body),) = received["/plain"]
        with self.assertRaises(WebhookVerificationError):
            Webhook(PLAIN_SECRET).verify(body, headers)
        as_doctor_advises = "whsec_" + base64.b64encode(PLAIN_SECRET.encode()).decode()
        Webhook(as_doctor_advises).verify(body, headers)

    def test_prometheus_reads_the_metrics(self):
        families = text_string_to_metric_families(call("GET", "/metrics"))
        by_name = {family.name: family for family in families}
        tokens = by_name["talon_tokens"].samples
        self.assertEqual(sum(sample.value for sample in tokens), 180)
        self.assertEqual(len(by_name["talon_webhook_lag_seconds"].samples), 5)
