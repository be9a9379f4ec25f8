"""The official clients, against a provider that fails. The tests run in the order of its script."""

import os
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


class ProviderErrors(unittest.TestCase):
    def test_1_a_stream_that_begins_with_an_error_is_retried(self):
        with ANTHROPIC.messages.stream(
            model="claude-haiku-4-5", max_tokens=100, messages=ASKED
        ) as stream:
            self.assertEqual(stream.get_final_text(), "Done.")

    def test_2_an_error_under_a_status_of_success_is_raised(self):
        with self.assertRaisesRegex(openai.InternalServerError, "full"):
            OPENAI.chat.completions.create(model="gpt-4o-mini", messages=ASKED)

    def test_3_the_client_waits_out_a_rate_limit_itself(self):
        reply = OPENAI.chat.completions.with_raw_response.create(
            model="gpt-4o-mini", messages=ASKED
        )
        self.assertEqual(reply.retries_taken, 1)

    def test_4_geminis_error_in_mid_stream_is_raised_as_its_own(self):
        texts = []
        with self.assertRaises(genai.errors.ServerError) as raised:
            for chunk in GEMINI.models.generate_content_stream(
                model="gemini-2.5-flash", contents="hello"
            ):
                texts.append(chunk.text or "")
        self.assertEqual((raised.exception.code, "".join(texts)), (503, "One. "))

    def test_5_only_allowed_models_are_listed(self):
        allowed = ["gpt-4o-mini", "claude-haiku-4-5"]
        self.assertEqual([model.id for model in OPENAI.models.list()], allowed)
        self.assertEqual([model.id for model in ANTHROPIC.models.list()], allowed)
        names = [model.name for model in GEMINI.models.list()]
        self.assertEqual(names, ["models/gemini-2.5-flash"])
