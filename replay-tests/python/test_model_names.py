"""OpenAI's and Anthropic's clients at the root address. Costs are at the built-in prices."""

import unittest

import anthropic
import openai
from scripting import (
    EMAIL,
    KEY,
    TALON,
    chunk,
    claude_events,
    claude_message,
    frame,
    last_cost,
    received,
    will_answer,
    will_send_frames,
    will_stream,
)

OVERLOADED = {
    "type": "error",
    "error": {"type": "overloaded_error", "message": "Overloaded"},
}
ASKED = {
    "model": "claude",
    "max_tokens": 100,
    "messages": [{"role": "user", "content": EMAIL}],
}


class OpenAI(unittest.TestCase):
    client = openai.OpenAI(base_url=f"{TALON}/v1", api_key=KEY)

    def test_names_are_listed_called_and_refused(self):
        received()
        self.assertEqual(
            [model.id for model in self.client.models.list()], ["claude", "fast"]
        )
        self.assertEqual(self.client.models.retrieve("fast").id, "fast")
        self.client.chat.completions.create(model="fast", messages=ASKED["messages"])
        self.assertEqual(received()[0].json["model"], "gpt-4o-mini")
        with self.assertRaisesRegex(openai.NotFoundError, "gateway.models"):
            self.client.chat.completions.create(
                model="gpt-4o-mini", messages=ASKED["messages"]
            )


class Anthropic(unittest.TestCase):
    """The name's targets are Anthropic, Bedrock and Vertex, in this order and without a rest."""

    client = anthropic.Anthropic(base_url=TALON, api_key=KEY, max_retries=0)

    def setUp(self):
        received()

    def test_names_are_listed(self):
        self.assertEqual(
            [model.id for model in self.client.models.list()], ["claude", "fast"]
        )

    def test_a_message_fails_over_through_both_clouds(self):
        will_answer(OVERLOADED, 529)
        will_answer({"message": "Slow down"}, 429)
        will_answer(claude_message(EMAIL))
        message = self.client.beta.messages.create(betas=["one", "two"], **ASKED)
        self.assertEqual(message.content[0].text, "[EMAIL]")
        direct, bedrock, vertex = received()
        shared = {
            "max_tokens": 100,
            "messages": [{"role": "user", "content": "[EMAIL]"}],
        }
        self.assertEqual(direct.json, {"model": "claude-sonnet-4-6", **shared})
        self.assertEqual(bedrock.target, "/model/eu.anthropic.claude-sonnet-4-6/invoke")
        version = {
            "anthropic_version": "bedrock-2023-05-31",
            "anthropic_beta": ["one", "two"],
        }
        self.assertEqual(bedrock.json, {**version, **shared})
        self.assertNotIn("anthropic-beta", bedrock.headers)
        self.assertRegex(
            vertex.target, "^/v1/projects/acme/.*/claude-sonnet-4-6:rawPredict$"
        )
        self.assertEqual(
            vertex.json, {"anthropic_version": "vertex-2023-10-16", **shared}
        )
        self.assertEqual(vertex.headers["anthropic-beta"], "one,two")

    def test_bedrocks_frames_arrive_as_events(self):
        will_stream([OVERLOADED])
        will_send_frames(
            [chunk(event) for event in claude_events(["ana@exa", "mple.org"])]
        )
        with self.client.messages.stream(**ASKED) as stream:
            self.assertEqual(stream.get_final_text(), "[EMAIL]")
        self.assertNotIn("stream", received()[1].json)
        self.assertEqual(last_cost(), ("reported", 0.00495))

    def test_an_exception_at_the_start_of_bedrocks_stream_fails_over(self):
        will_answer(OVERLOADED, 529)
        will_send_frames(
            [frame("throttlingException", {"message": "Slow down"}, "exception")]
        )
        will_stream(claude_events(["Hello"]))
        with self.client.messages.stream(**ASKED) as stream:
            self.assertEqual(stream.get_final_text(), "Hello")
        self.assertTrue(received()[2].target.endswith(":streamRawPredict"))

    def test_an_exception_within_bedrocks_stream_has_anthropics_type(self):
        begun = [chunk(event) for event in claude_events(["Hello"])[:3]]
        throttled = frame("throttlingException", {"message": "Slow down"}, "exception")
        will_answer(OVERLOADED, 529)
        will_send_frames([*begun, throttled])
        with (
            self.assertRaises(anthropic.APIStatusError) as raised,
            self.client.messages.stream(**ASKED) as stream,
        ):
            stream.until_done()
        error = raised.exception.body["error"]
        self.assertEqual(error["type"], "rate_limit_error")
        self.assertEqual(error["message"], "Slow down")

    def test_a_clouds_error_has_anthropics_shape(self):
        will_answer(OVERLOADED, 529)
        will_answer({"message": "Try later"}, 503)
        will_answer({"error": {"code": 429, "message": "Quota"}}, 429)
        with self.assertRaises(anthropic.RateLimitError) as raised:
            self.client.messages.create(**ASKED)
        self.assertEqual(
            raised.exception.body["error"],
            {"type": "rate_limit_error", "message": "Quota"},
        )
