"""Google's and Anthropic's Vertex clients, through the proxy. Costs are at the built-in prices."""

import json
import os
import unittest

import anthropic
import jwt
from google import genai
from google.genai import errors
from scripting import (
    EMAIL,
    KEY,
    PROXY,
    claude_events,
    claude_message,
    gemini_reply,
    last_cost,
    received,
    will_answer,
    will_send,
    will_stream,
)

PLACE = "projects/acme/locations/europe-west1"


class Google(unittest.TestCase):
    def setUp(self):
        received()
        options = {"base_url": f"{PROXY}/vertex"}
        self.client = genai.Client(vertexai=True, api_key=KEY, http_options=options)

    def test_a_call_gets_the_project_and_the_service_accounts_token(self):
        will_answer(gemini_reply(EMAIL))
        reply = self.client.models.generate_content(
            model="gemini-2.5-flash", contents=EMAIL
        )
        self.assertEqual(reply.text, "[EMAIL]")
        [sent] = received()
        path = f"/v1beta1/{PLACE}/publishers/google/models/gemini-2.5-flash:generateContent"
        self.assertEqual(sent.target, path)
        self.assertNotIn(EMAIL.encode(), sent.body)
        self.assertNotIn(KEY, str(sent.headers))
        token = sent.headers["authorization"].removeprefix("Bearer ")
        claims = jwt.decode(
            token, os.environ["SERVICE_ACCOUNT_KEY"], algorithms=["RS256"]
        )
        self.assertEqual(claims["iss"], "talon@acme.example")
        self.assertEqual(last_cost(), ("reported", 0.00055))

    def test_a_stream_embeddings_and_a_refusal(self):
        will_send(
            f"data: {json.dumps(gemini_reply(EMAIL))}\n\n".encode(), "text/event-stream"
        )
        chunks = self.client.models.generate_content_stream(
            model="gemini-2.5-flash", contents="hi"
        )
        self.assertEqual("".join(chunk.text for chunk in chunks), "[EMAIL]")

        embedding = {"values": [0.5], "statistics": {"token_count": 1000}}
        will_answer({"predictions": [{"embeddings": embedding}]})
        reply = self.client.models.embed_content(
            model="text-embedding-005", contents=EMAIL
        )
        self.assertEqual(reply.embeddings[0].values, [0.5])
        self.assertEqual(received()[1].json["instances"], [{"content": "[EMAIL]"}])
        self.assertEqual(last_cost(), ("reported", 0.0001))

        with self.assertRaisesRegex(errors.ClientError, "model_not_allowed"):
            self.client.models.generate_content(model="o3", contents="hi")


class Anthropic(unittest.TestCase):
    def setUp(self):
        received()
        self.client = anthropic.AnthropicVertex(
            base_url=f"{PROXY}/vertex",
            access_token=KEY,
            project_id="own",
            region="us-east5",
        )
        self.asked = {
            "model": "claude-sonnet-4-6",
            "messages": [{"role": "user", "content": EMAIL}],
        }

    def test_the_callers_project_and_region_are_replaced(self):
        will_answer(claude_message(EMAIL))
        message = self.client.messages.create(max_tokens=100, **self.asked)
        self.assertEqual(message.content[0].text, "[EMAIL]")
        # A regional location costs a tenth more than the global one.
        self.assertEqual(last_cost(), ("reported", 0.00495))

        will_stream(claude_events(["ana@exa", "mple.org"]))
        with self.client.messages.stream(max_tokens=100, **self.asked) as stream:
            self.assertEqual(stream.get_final_text(), "[EMAIL]")
        will_answer({"input_tokens": 12})
        self.assertEqual(
            self.client.messages.count_tokens(**self.asked).input_tokens, 12
        )

        sent = received()
        methods = [
            "claude-sonnet-4-6:rawPredict",
            "claude-sonnet-4-6:streamRawPredict",
            "count-tokens:rawPredict",
        ]
        expected = [
            f"/v1/{PLACE}/publishers/anthropic/models/{method}" for method in methods
        ]
        self.assertEqual([request.target for request in sent], expected)
        self.assertNotIn(EMAIL, str([request.body for request in sent]))
