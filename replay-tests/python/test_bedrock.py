"""boto3 and Anthropic's Bedrock client, through the proxy. Costs are at the built-in prices."""

import base64
import json
import os
import unittest

import anthropic
import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import EventStreamError
from scripting import (
    EMAIL,
    KEY,
    PROXY,
    chunk,
    claude_events,
    claude_message,
    frame,
    last_cost,
    received,
    will_answer,
    will_send,
    will_send_frames,
)

SONNET = "eu.anthropic.claude-sonnet-4-6"
HAIKU = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
PROFILE = f"arn:aws:bedrock:eu-central-1:123456789012:inference-profile/{SONNET}"
ASKED = [{"role": "user", "content": [{"text": f"Write to {EMAIL}"}]}]
USAGE = {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100}
ANSWER = {
    "output": {"message": {"role": "assistant", "content": [{"text": f"Ask {EMAIL}"}]}},
    "stopReason": "end_turn",
    "usage": USAGE,
    "metrics": {"latencyMs": 5},
}


def client(provider="bedrock", key=KEY):
    return boto3.client(
        "bedrock-runtime",
        endpoint_url=f"{PROXY}/{provider}",
        region_name="eu-central-1",
        aws_access_key_id=key,
        aws_secret_access_key="anything",
        config=Config(retries={"total_max_attempts": 1}),
    )


def tool(name):
    return {"toolSpec": {"name": name, "inputSchema": {"json": {"type": "object"}}}}


def delta(index, content):
    return frame(
        "contentBlockDelta", {"contentBlockIndex": index, "delta": content, "p": "abc"}
    )


def stream_that_calls(name):
    start = {"toolUse": {"toolUseId": "t1", "name": name}}
    return [
        frame("messageStart", {"role": "assistant"}),
        delta(0, {"text": "Mail ana@exa"}),
        delta(0, {"text": "mple.org"}),
        frame("contentBlockStop", {"contentBlockIndex": 0}),
        frame("contentBlockStart", {"contentBlockIndex": 1, "start": start}),
        delta(1, {"toolUse": {"input": '{"to":"bob@'}}),
        delta(1, {"toolUse": {"input": 'example.net"}'}}),
        frame("contentBlockStop", {"contentBlockIndex": 1}),
        frame("messageStop", {"stopReason": "tool_use"}),
        frame("metadata", {"usage": USAGE, "metrics": {"latencyMs": 5}}),
    ]


class Boto(unittest.TestCase):
    def setUp(self):
        received()

    def test_converse_is_redacted_filtered_and_priced(self):
        will_answer(ANSWER)
        tools = {"tools": [tool("run_shell"), tool("mail")]}
        reply = client().converse(modelId=SONNET, messages=ASKED, toolConfig=tools)
        self.assertEqual(
            reply["output"]["message"]["content"], [{"text": "Ask [EMAIL]"}]
        )
        [sent] = received()
        self.assertEqual(sent.target, f"/model/{SONNET}/converse")
        self.assertEqual(
            sent.json["messages"][0]["content"], [{"text": "Write to [EMAIL]"}]
        )
        self.assertEqual(sent.json["toolConfig"], {"tools": [tool("mail")]})
        self.assertEqual(sent.headers["authorization"], "Bearer vault-key-of-bedrock")
        self.assertNotIn("x-amz-date", sent.headers)
        self.assertEqual(last_cost(), ("reported", 0.00495))

    def test_a_bearer_token_and_every_form_of_a_models_id(self):
        os.environ["AWS_BEARER_TOKEN_BEDROCK"] = KEY
        self.addCleanup(os.environ.pop, "AWS_BEARER_TOKEN_BEDROCK")
        # botocore sends a bearer token only over TLS.
        bearer = boto3.Session().client(
            "bedrock-runtime",
            endpoint_url=os.environ["TALON_TLS_URL"] + "/v1/proxy/bedrock",
            region_name="any",
            verify=os.environ["TALON_CA_FILE"],
        )
        for model, cost in [(HAIKU, 0.0015), (PROFILE, 0.00495)]:
            will_answer(ANSWER)
            bearer.converse(modelId=model, messages=ASKED)
            self.assertEqual(last_cost(), ("reported", cost))

    def test_refusals_are_exceptions_that_boto_knows(self):
        denied = client()
        with self.assertRaisesRegex(
            denied.exceptions.AccessDeniedException, "model_not_allowed"
        ):
            denied.converse(
                modelId="us.anthropic.claude-opus-4-5-20251101-v1:0", messages=ASKED
            )
        stranger = client(key="guess")
        with self.assertRaisesRegex(
            stranger.exceptions.AccessDeniedException, "invalid_agent_key"
        ):
            stranger.converse(modelId=SONNET, messages=ASKED)
        self.assertEqual(received(), [])
        will_answer(
            {"message": "Slow down"}, 429, {"x-amzn-errortype": "ThrottlingException"}
        )
        with self.assertRaises(denied.exceptions.ThrottlingException):
            denied.converse(modelId=SONNET, messages=ASKED)

    def test_a_stream_is_redacted_across_its_frames(self):
        will_send_frames(stream_that_calls("mail"))
        events = list(
            client().converse_stream(modelId=SONNET, messages=ASKED)["stream"]
        )
        deltas = [
            it["contentBlockDelta"]["delta"]
            for it in events
            if "contentBlockDelta" in it
        ]
        self.assertEqual("".join(it.get("text", "") for it in deltas), "Mail [EMAIL]")
        arguments = "".join(it["toolUse"]["input"] for it in deltas if "toolUse" in it)
        self.assertEqual(json.loads(arguments), {"to": "[EMAIL]"})
        self.assertEqual(events[-1]["metadata"]["usage"], USAGE)
        self.assertEqual(last_cost(), ("reported", 0.00495))

    def test_a_stream_that_is_stopped_or_broken_raises(self):
        whole = stream_that_calls("mail")
        damaged = whole[2][:-1] + bytes([whole[2][-1] ^ 1])
        throttled = frame("throttlingException", {"message": "Slow down"}, "exception")
        for frames, words in [
            (stream_that_calls("run_shell"), "tool_policy_violation"),
            (whole[:3], "upstream_stream_broken"),
            ([*whole[:2], damaged, *whole[3:]], "response_not_inspectable"),
            ([*whole[:2], throttled], "throttlingException.*Slow down"),
        ]:
            will_send_frames(frames)
            reply = client().converse_stream(modelId=SONNET, messages=ASKED)
            with self.assertRaisesRegex(EventStreamError, words):
                for event in reply["stream"]:
                    self.assertNotIn("run_shell", str(event))

    def test_invoke_takes_its_counts_from_headers_or_the_last_chunk(self):
        model = "us.meta.llama3-3-70b-instruct-v1:0"
        body = json.dumps({"prompt": EMAIL, "max_gen_len": 200})
        counts = {
            "x-amzn-bedrock-input-token-count": "900",
            "x-amzn-bedrock-output-token-count": "100",
        }
        will_answer({"generation": EMAIL}, headers=counts)
        reply = client().invoke_model(modelId=model, body=body)
        self.assertEqual(json.load(reply["body"]), {"generation": "[EMAIL]"})
        self.assertEqual(received()[0].json["prompt"], "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0.00072))

        metrics = {"inputTokenCount": 1900, "outputTokenCount": 100}
        last = {"generation": "mple.org", "amazon-bedrock-invocationMetrics": metrics}
        will_send_frames([chunk({"generation": "ana@exa"}), chunk(last)])
        events = client().invoke_model_with_response_stream(modelId=model, body=body)[
            "body"
        ]
        pieces = [json.loads(event["chunk"]["bytes"])["generation"] for event in events]
        self.assertEqual("".join(pieces), "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0.00144))

    def test_talons_signature_is_botocores(self):
        credentials = Credentials("AKIDOFTALON", "secret-of-talon", "session-of-talon")
        for model in [SONNET, HAIKU, PROFILE]:
            will_answer(ANSWER)
            client("signed").converse(modelId=model, messages=ASKED)
            [sent] = received()
            self.assertNotIn(EMAIL.encode(), sent.body)
            scope, names, signature = sent.headers["authorization"].split(", ")
            self.assertRegex(
                scope, "Credential=AKIDOFTALON/[0-9]{8}/eu-central-1/bedrock/"
            )
            signed = {
                name: sent.headers[name] for name in names.split("=")[1].split(";")
            }
            url = f"http://{sent.headers['host']}{sent.target}"
            request = AWSRequest(sent.method, url, signed, sent.body)
            request.context["timestamp"] = sent.headers["x-amz-date"]
            signer = SigV4Auth(credentials, "bedrock", "eu-central-1")
            to_sign = signer.string_to_sign(request, signer.canonical_request(request))
            self.assertEqual(
                signature, "Signature=" + signer.signature(to_sign, request)
            )

    def test_a_session_token_that_comes_back_is_masked(self):
        will_send(b'{"message":"Expected session-of-talon"}', "application/json", 403)
        signed = client("signed")
        with self.assertRaisesRegex(
            signed.exceptions.ClientError, r"Expected \[CREDENTIAL\]"
        ):
            signed.converse(modelId=SONNET, messages=ASKED)


class Anthropic(unittest.TestCase):
    client = anthropic.AnthropicBedrock(
        base_url=f"{PROXY}/bedrock", api_key=KEY, aws_region="any"
    )

    def setUp(self):
        received()
        self.asked = {"model": SONNET, "messages": [{"role": "user", "content": EMAIL}]}

    def test_a_message_and_a_stream(self):
        will_answer(claude_message(EMAIL))
        message = self.client.messages.create(max_tokens=100, **self.asked)
        self.assertEqual(message.content[0].text, "[EMAIL]")
        self.assertEqual(received()[0].json["messages"][0]["content"], "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0.00495))

        will_send_frames(
            [chunk(event) for event in claude_events(["ana@exa", "mple.org"])]
        )
        with self.client.messages.stream(max_tokens=100, **self.asked) as stream:
            self.assertEqual(stream.get_final_text(), "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0.00495))

    def test_a_request_in_base64_is_redacted(self):
        will_answer({"inputTokens": 12})
        self.assertEqual(
            self.client.messages.count_tokens(**self.asked).input_tokens, 12
        )
        inner = base64.b64decode(received()[0].json["input"]["invokeModel"]["body"])
        self.assertEqual(json.loads(inner)["messages"][0]["content"], "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0))
