"""The official OpenAI and Anthropic clients, through the proxy, against the stand-in provider."""

import json
import os
import unittest
import urllib.request

import anthropic
import openai

PROXY = os.environ["TALON_URL"] + "/v1/proxy"
KEY = os.environ["AGENT_KEY"]
ASKED = [{"role": "user", "content": "hello"}]
CHAT = {"model": "gpt-4o-mini", "messages": ASKED}
RESPONSE = {"model": "gpt-4o-mini", "input": "hello"}
MESSAGE = {"model": "claude-haiku-4-5", "max_tokens": 100, "messages": ASKED}
TEXT = "Mail [EMAIL]"
ARGUMENTS = {"to": "[EMAIL]"}


def provider_will(tool="mail"):
    turn = {
        "text": ["Mail ana@exa", "mple.org"],
        "call": [tool, ['{"to":"bob@', 'example.net"}']],
    }
    request = urllib.request.Request(
        os.environ["PROVIDER_URL"] + "/script",
        json.dumps(turn).encode(),
        {"content-type": "application/json"},
    )
    urllib.request.urlopen(request).close()


class OpenAI(unittest.TestCase):
    client = openai.OpenAI(base_url=f"{PROXY}/openai/v1", api_key=KEY)

    def check_chat(self, completion):
        message = completion.choices[0].message
        self.assertEqual(message.content, TEXT)
        call = message.tool_calls[0].function
        self.assertEqual((call.name, json.loads(call.arguments)), ("mail", ARGUMENTS))

    def check_response(self, response):
        self.assertEqual(response.output_text, TEXT)
        self.assertEqual(json.loads(response.output[1].arguments), ARGUMENTS)

    def test_chat(self):
        provider_will()
        self.check_chat(self.client.chat.completions.create(**CHAT))

    def test_streamed_chat(self):
        provider_will()
        with self.client.chat.completions.stream(**CHAT) as stream:
            self.check_chat(stream.get_final_completion())

    def test_response(self):
        provider_will()
        self.check_response(self.client.responses.create(**RESPONSE))

    def test_streamed_response(self):
        provider_will()
        with self.client.responses.stream(**RESPONSE) as stream:
            events = list(stream)
            self.check_response(stream.get_final_response())
        deltas = [e.delta for e in events if e.type == "response.output_text.delta"]
        self.assertEqual("".join(deltas), TEXT)
        numbers = [event.sequence_number for event in events]
        self.assertEqual(numbers, sorted(set(numbers)))

    def test_refusals(self):
        with self.assertRaises(openai.PermissionDeniedError) as refused:
            self.client.chat.completions.create(model="o3", messages=ASKED)
        self.assertEqual(refused.exception.code, "model_not_allowed")
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()

    def test_a_stream_raises_for_a_forbidden_tool(self):
        ways = [(self.client.chat.completions, CHAT), (self.client.responses, RESPONSE)]
        for api, request in ways:
            provider_will("run_shell")
            with self.assertRaisesRegex(openai.APIError, "run_shell"):
                list(api.create(stream=True, **request))


class Anthropic(unittest.TestCase):
    client = anthropic.Anthropic(base_url=f"{PROXY}/anthropic", api_key=KEY)

    def check(self, message):
        text, call = message.content
        self.assertEqual((text.text, call.name, call.input), (TEXT, "mail", ARGUMENTS))
        self.assertEqual(message.usage.output_tokens, 40)

    def test_message(self):
        provider_will()
        self.check(self.client.messages.create(**MESSAGE))

    def test_streamed_message(self):
        provider_will()
        with self.client.messages.stream(**MESSAGE) as stream:
            self.check(stream.get_final_message())

    def test_refusal(self):
        with self.assertRaises(anthropic.PermissionDeniedError) as refused:
            self.client.messages.create(**{**MESSAGE, "model": "o3"})
        self.assertEqual(refused.exception.body["error"]["type"], "model_not_allowed")

    def test_a_stream_raises_for_a_forbidden_tool(self):
        provider_will("run_shell")
        with self.assertRaisesRegex(anthropic.APIStatusError, "tool_policy_violation"):
            list(self.client.messages.create(stream=True, **MESSAGE))
