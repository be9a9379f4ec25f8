"""Opens a stream in each format, and expects each official client to raise when it is cut."""

import os
import pathlib
import unittest

import anthropic
import openai
from google import genai

PROXY = os.environ["TALON_URL"] + "/v1/proxy"
KEY = os.environ["AGENT_KEY"]
ASKED = [{"role": "user", "content": "hello"}]

OPENAI = openai.OpenAI(base_url=f"{PROXY}/openai/v1", api_key=KEY)
ANTHROPIC = anthropic.Anthropic(base_url=f"{PROXY}/anthropic", api_key=KEY)
GEMINI = genai.Client(api_key=KEY, http_options={"base_url": f"{PROXY}/gemini"})

# In the order in which the provider is scripted.
FORMATS = {
    "chat": lambda: OPENAI.chat.completions.create(
        model="gpt-4o-mini", messages=ASKED, stream=True
    ),
    "responses": lambda: OPENAI.responses.create(
        model="gpt-4o-mini", input="hello", stream=True
    ),
    "messages": lambda: ANTHROPIC.messages.create(
        model="claude-haiku-4-5", max_tokens=100, messages=ASKED, stream=True
    ),
    "gemini": lambda: GEMINI.models.generate_content_stream(
        model="gemini-2.5-flash", contents="hello"
    ),
}
# Each SDK's own errors, and that of its HTTP library for a connection that breaks.
RAISED = ("APIError", "RemoteProtocolError", "ReadError")


class CutStreams(unittest.TestCase):
    def test_each_client_raises(self):
        streams = {}
        for name, start in FORMATS.items():
            streams[name] = iter(start())
            next(streams[name])
        pathlib.Path(os.environ["OPENED_FILE"]).touch()

        for name, stream in streams.items():
            with self.subTest(name):
                with self.assertRaises(Exception) as raised:
                    list(stream)
                kinds = [kind.__name__ for kind in type(raised.exception).__mro__]
                self.assertTrue(set(kinds) & set(RAISED), repr(raised.exception))
