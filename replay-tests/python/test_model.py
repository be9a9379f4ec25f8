"""The official OpenAI and Anthropic clients, through Talon, against a real model.

replay-tests/model runs each class under the policy and on the route that it needs.
"""

import math
import os
import re
import unittest

import anthropic
import httpx2
import openai

EMAIL = os.environ["EMAIL"]
MODEL = "smollm2"
MAX_TOKENS = 40
PLAIN_SENTENCE = "The sky is blue."
PRIVATE_SENTENCE = f"Write to {EMAIL} today."

# A retry would hide a failed call.
OPTIONS = {"api_key": os.environ["AGENT_KEY"], "max_retries": 0, "timeout": 120}
OPENAI = openai.OpenAI(base_url=os.environ["OPENAI_URL"] + "/v1", **OPTIONS)
ANTHROPIC = anthropic.Anthropic(base_url=os.environ["ANTHROPIC_URL"], **OPTIONS)


def asking_to_repeat(sentence):
    """A conversation that the model continues by repeating the sentence.

    A pseudonym is random letters, which a model this small often drops when it is
    simply asked to repeat them. It copies them once it has seen itself do so.
    """
    question = {"role": "user", "content": f"Repeat exactly: {sentence}"}
    answer = {"role": "assistant", "content": sentence}
    return [question, answer, question, answer, question]


def chat_request(sentence):
    messages = asking_to_repeat(sentence)
    return {"model": MODEL, "max_tokens": MAX_TOKENS, "messages": messages}


def responses_request(sentence):
    # llama-server refuses an assistant's turn that does not name its type.
    items = [{"type": "message", **turn} for turn in asking_to_repeat(sentence)]
    return {"model": MODEL, "max_output_tokens": MAX_TOKENS, "input": items}


def chat(sentence):
    completion = OPENAI.chat.completions.create(**chat_request(sentence))
    return completion.choices[0].message.content


def responses(sentence):
    return OPENAI.responses.create(**responses_request(sentence)).output_text


def messages(sentence):
    return ANTHROPIC.messages.create(**chat_request(sentence)).content[0].text


# Each of the next three yields a stream's pieces of text. It then checks that the
# stream ended properly, with a final message that agrees with those pieces.


def chat_stream(sentence):
    request = {**chat_request(sentence), "stream_options": {"include_usage": True}}
    text = ""
    with OPENAI.chat.completions.stream(**request) as stream:
        for event in stream:
            if event.type == "content.delta":
                text += event.delta
                yield event.delta
        completion = stream.get_final_completion()
    assert completion.choices[0].message.content == text, completion
    assert completion.choices[0].finish_reason == "stop", completion
    assert completion.usage.completion_tokens > 0, completion


def responses_stream(sentence):
    # The SDK's responses.stream() needs fields that llama-server's events lack, so it
    # fails against that server even without Talon.
    text = ""
    with OPENAI.responses.create(stream=True, **responses_request(sentence)) as stream:
        for event in stream:
            if event.type == "response.output_text.delta":
                text += event.delta
                yield event.delta
    assert event.type == "response.completed", event
    assert event.response.output_text == text, (event, text)


def messages_stream(sentence):
    text = ""
    with ANTHROPIC.messages.stream(**chat_request(sentence)) as stream:
        for piece in stream.text_stream:
            text += piece
            yield piece
        message = stream.get_final_message()
    assert message.content[0].text == text, message
    assert message.stop_reason == "end_turn", message


WHOLE_CALLS = [chat, responses, messages]
STREAMED_CALLS = [chat_stream, responses_stream, messages_stream]


def embed(texts):
    embeddings = OPENAI.embeddings.create(model=MODEL, input=texts)
    return [item.embedding for item in embeddings.data]


class ModelTest(unittest.TestCase):
    def check_replies(self, sentence, expected_pattern):
        for call in WHOLE_CALLS:
            with self.subTest(call.__name__):
                self.assertRegex(call(sentence), f"^{expected_pattern}$")

    def check_streams(self, sentence, expected_pattern):
        for call in STREAMED_CALLS:
            with self.subTest(call.__name__):
                pieces = [piece for piece in call(sentence) if piece]
                self.assertRegex("".join(pieces), f"^{expected_pattern}$")
                self.assertGreater(len(pieces), 1, "the text came in one piece")

    def check_private_embedding(self):
        """The test in Rust checks that the server embedded the pseudonym."""
        [vector] = embed([PRIVATE_SENTENCE])
        self.assertAlmostEqual(math.hypot(*vector), 1, places=3)


class PlainCalls(ModelTest):
    def test_replies(self):
        self.check_replies(PLAIN_SENTENCE, re.escape(PLAIN_SENTENCE))

    def test_streams(self):
        self.check_streams(PLAIN_SENTENCE, re.escape(PLAIN_SENTENCE))

    def test_embeddings(self):
        cat, kitten, invoice = embed(
            [
                "The cat sleeps on the sofa.",
                "The kitten sleeps on the couch.",
                "Invoices are payable within thirty days.",
            ]
        )
        self.assertEqual(len(cat), 576)
        self.assertLess(math.dist(cat, kitten), math.dist(cat, invoice))


class ChatStreamWithoutUsage(ModelTest):
    def test_the_client_sees_no_usage_that_it_did_not_ask_for(self):
        request = chat_request(PLAIN_SENTENCE)
        chunks = list(OPENAI.chat.completions.create(stream=True, **request))
        self.assertEqual([chunk.usage for chunk in chunks if chunk.usage], [])
        pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]
        self.assertEqual("".join(pieces), PLAIN_SENTENCE)


class RestoredPseudonyms(ModelTest):
    """The model repeats the pseudonym, and the client gets the address back."""

    def test_replies(self):
        self.check_replies(PRIVATE_SENTENCE, re.escape(PRIVATE_SENTENCE))

    def test_streams(self):
        self.check_streams(PRIVATE_SENTENCE, re.escape(PRIVATE_SENTENCE))

    def test_embeddings(self):
        self.check_private_embedding()


class UnrestoredPseudonyms(ModelTest):
    """Nothing is restored in a sandbox, so the client gets the pseudonym."""

    EXPECTED = r"Write to \[EMAIL_[a-z]{10}\] today\."

    def test_replies(self):
        self.check_replies(PRIVATE_SENTENCE, self.EXPECTED)

    def test_streams(self):
        self.check_streams(PRIVATE_SENTENCE, self.EXPECTED)

    def test_embeddings(self):
        self.check_private_embedding()


class RedactedReplies(ModelTest):
    def test_the_address_is_replaced(self):
        self.check_replies(PRIVATE_SENTENCE, re.escape("Write to [EMAIL] today."))


class RedactedStreams(ModelTest):
    def test_the_address_is_replaced(self):
        self.check_streams(PRIVATE_SENTENCE, re.escape("Write to [EMAIL] today."))


class CutStreams(ModelTest):
    def test_the_client_raises_before_it_has_the_whole_address(self):
        cut_connection = (
            httpx2.RemoteProtocolError,
            openai.APIConnectionError,
            anthropic.APIConnectionError,
        )
        for call in STREAMED_CALLS:
            with self.subTest(call.__name__):
                text = ""
                with self.assertRaises(cut_connection):
                    for piece in call(PRIVATE_SENTENCE):
                        text += piece
                self.assertRegex(text, "^Write to")
                self.assertNotIn(EMAIL, text)


class Refusals(ModelTest):
    def test_a_blocked_model_is_refused_with_its_reason(self):
        request = {**chat_request(PLAIN_SENTENCE), "model": "o3"}
        with self.assertRaises(openai.PermissionDeniedError) as refused:
            OPENAI.chat.completions.create(**request)
        self.assertIn("model_not_allowed", refused.exception.response.text)
        with self.assertRaises(anthropic.PermissionDeniedError) as refused:
            ANTHROPIC.messages.create(**request)
        self.assertIn("model_not_allowed", refused.exception.response.text)


class PromptTooLong(ModelTest):
    def test_the_client_gets_the_servers_own_error(self):
        with self.assertRaises(openai.BadRequestError) as refused:
            chat(PLAIN_SENTENCE * 100)
        self.assertEqual(refused.exception.type, "exceed_context_size_error")
