"""The official clients' keys, headers and paths. The Rust test checks what arrives."""

import os
import unittest

import anthropic
import openai

PROXY = os.environ["TALON_URL"] + "/v1/proxy"
KEY = os.environ["AGENT_KEY"]
ASKED = [{"role": "user", "content": "hello"}]
CHAT = {"model": "gpt-4o-mini", "messages": ASKED}


class Clients(unittest.TestCase):
    def test_talons_default_timeout_is_the_clients(self):
        self.assertEqual(openai.DEFAULT_TIMEOUT.read, 600)
        self.assertEqual(anthropic.DEFAULT_TIMEOUT.read, 600)

    def test_an_organization_and_a_project_of_the_callers_own(self):
        client = openai.OpenAI(
            base_url=f"{PROXY}/openai/v1",
            api_key=KEY,
            organization="theirs",
            project="theirs",
        )
        self.assertTrue(client.chat.completions.create(**CHAT).choices)

    def test_a_stream_from_a_base_url_with_its_own_version(self):
        client = openai.OpenAI(base_url=f"{PROXY}/versioned/v1", api_key=KEY)
        chunks = list(client.chat.completions.create(**CHAT, stream=True))
        self.assertEqual(chunks[-1].choices[0].finish_reason, "stop")

    def test_azures_client_at_a_provider_of_the_openai_family(self):
        client = openai.AzureOpenAI(
            azure_endpoint=f"{PROXY}/openai", api_key=KEY, api_version="2025-04-01"
        )
        self.assertTrue(client.chat.completions.create(**CHAT).choices)
        response = client.responses.create(model="gpt-4o-mini", input="hello")
        self.assertTrue(response.output_text)

    def test_a_key_beside_a_token_for_someone_else(self):
        client = anthropic.Anthropic(
            base_url=f"{PROXY}/anthropic",
            auth_token="unrelated",
            default_headers={"X-Api-Key": KEY},
        )
        reply = client.messages.with_raw_response.create(
            model="claude-haiku-4-5", max_tokens=100, messages=ASKED
        )
        sent = reply.http_request.headers
        self.assertEqual(sent["authorization"], "Bearer unrelated")
        self.assertTrue(reply.parse().content)
