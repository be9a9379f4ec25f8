"""Checks the requests that native runs sent against the official SDKs' own request types."""

import json
import os
import unittest
from collections.abc import Iterator
from pathlib import Path

from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as gemini
from openai.types.chat.completion_create_params import (
    CompletionCreateParamsNonStreaming,
)
from openai.types.responses.response_create_params import (
    ResponseCreateParamsNonStreaming,
)
from pydantic import ConfigDict, TypeAdapter, ValidationError

REQUESTS = json.loads(Path(os.environ["REQUESTS"]).read_text())


def read_through(value):
    """pydantic checks the items of an `Iterable` only when they are read."""
    if isinstance(value, dict):
        return {key: read_through(member) for key, member in value.items()}
    if isinstance(value, list | Iterator):
        return [read_through(item) for item in value]
    return value


class GenerateContentRequest(gemini.GenerateContentConfig):
    """The SDK has a type for each field of this body, and none for the whole."""

    contents: list[gemini.Content]
    generation_config: gemini.GenerationConfig
    system_instruction: gemini.Content
    tools: list[gemini.Tool]


class RunRequests(unittest.TestCase):
    def check(self, params_type, belongs):
        """A field that the type lacks is dropped from the result, which then differs."""
        adapter = TypeAdapter(
            list[params_type], config=ConfigDict(arbitrary_types_allowed=True)
        )
        bodies = [body for body in REQUESTS if belongs(body)]
        self.assertGreaterEqual(len(bodies), 8)
        self.assertEqual(read_through(adapter.validate_python(bodies)), bodies)
        with self.assertRaises(ValidationError):
            read_through(
                adapter.validate_python([bodies[0] | {"tools": [{"name": 7}]}])
            )

    def test_responses(self):
        self.check(ResponseCreateParamsNonStreaming, lambda body: "input" in body)

    def test_chat_completions(self):
        self.check(
            CompletionCreateParamsNonStreaming,
            lambda body: "messages" in body and "system" not in body,
        )

    def test_messages(self):
        self.check(MessageCreateParamsNonStreaming, lambda body: "system" in body)

    def test_generate_content(self):
        bodies = [body for body in REQUESTS if "contents" in body]
        self.assertGreaterEqual(len(bodies), 8)
        for body in bodies:
            request = GenerateContentRequest.model_validate_json(json.dumps(body))
            written = request.model_dump(mode="json", by_alias=True, exclude_none=True)
            self.assertEqual(written, body)
