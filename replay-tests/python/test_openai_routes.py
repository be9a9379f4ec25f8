"""The routes besides chat, with OpenAI's and Cohere's clients. Costs are at the built-in prices."""

import json
import unittest
from contextlib import contextmanager

import cohere
import openai
from scripting import (
    EMAIL,
    KEY,
    OTHER_KEY,
    PROXY,
    json_lines,
    last_cost,
    received,
    records,
    will_answer,
    will_send,
    will_stream,
)

AUDIO = b"RIFF\0\0\0\0WAVE\xff\xfe" * 1000
PNG = b"\x89PNG\r\n\x1a\n\0\0"


def line(number, model="gpt-4o-mini", **more):
    body = {
        "model": model,
        "max_tokens": 1000,
        "messages": [{"role": "user", "content": EMAIL}],
        **more,
    }
    return {
        "custom_id": f"r{number}",
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": body,
    }


def page(ids, has_more):
    data = [{"id": id, "object": "file"} for id in ids]
    return {
        "object": "list",
        "data": data,
        "first_id": ids[0],
        "last_id": ids[-1],
        "has_more": has_more,
    }


class Case(unittest.TestCase):
    client = openai.OpenAI(base_url=f"{PROXY}/openai/v1", api_key=KEY, max_retries=0)
    other = openai.OpenAI(
        base_url=f"{PROXY}/openai/v1", api_key=OTHER_KEY, max_retries=0
    )

    def setUp(self):
        received()

    @contextmanager
    def refused(self, code):
        with self.assertRaises(openai.APIStatusError) as raised:
            yield
        self.assertEqual(raised.exception.code, code)

    def upload(self, id, content=b"notes", purpose="user_data", name="notes.txt"):
        will_answer({"id": id, "object": "file"})
        return self.client.files.create(file=(name, content), purpose=purpose).id


class Scores(Case):
    def test_moderations_are_scanned_and_free(self):
        will_answer(
            {
                "id": "modr-1",
                "model": "omni-moderation-latest",
                "results": [{"flagged": False}],
            }
        )
        self.assertFalse(self.client.moderations.create(input=EMAIL).results[0].flagged)
        self.assertEqual(received()[0].json, {"input": "[EMAIL]"})
        self.assertEqual(last_cost()[1], 0)

    def test_one_model_is_described_only_if_it_is_allowed(self):
        will_answer({"id": "ft:gpt-4o-mini:acme::x1", "object": "model"})
        self.assertEqual(
            self.client.models.retrieve("ft:gpt-4o-mini:acme::x1").object, "model"
        )
        with self.refused("model_not_allowed"):
            self.client.models.retrieve("o3")
        with self.refused("method_not_allowed"):
            self.client.models.delete("ft:gpt-4o-mini:acme::x1")

    def test_rerank(self):
        client = cohere.ClientV2(base_url=f"{PROXY}/cohere", api_key=KEY)
        meta = {"billed_units": {"search_units": 2}}
        will_answer(
            {"id": "r", "results": [{"index": 0, "relevance_score": 0.9}], "meta": meta}
        )
        reply = client.rerank(
            model="rerank-v3.5", query=EMAIL, documents=[f"From {EMAIL}"]
        )
        self.assertEqual(reply.results[0].relevance_score, 0.9)
        self.assertEqual(received()[0].json["documents"], ["From [EMAIL]"])
        self.assertEqual(last_cost(), ("reported", 0.004))


class Media(Case):
    def test_speech_is_charged_by_its_characters(self):
        will_send(AUDIO, "audio/wav")
        speech = self.client.audio.speech.create(
            model="tts-1", voice="ash", input=EMAIL + " " * 985
        )
        self.assertEqual(speech.content, AUDIO)
        self.assertEqual(received()[0].json["input"].strip(), "[EMAIL]")
        self.assertEqual(last_cost(), ("estimated", 0.015))
        self.assertEqual(records(1)[0]["classification"]["not_inspected"], ["audio"])

    def test_a_transcript_is_redacted_and_charged_by_its_seconds(self):
        will_answer(
            {"text": f"Mail {EMAIL}", "usage": {"type": "duration", "seconds": 60}}
        )
        reply = self.client.audio.transcriptions.create(
            model="whisper-1",
            file=(f"{EMAIL} (1).wav", AUDIO),
            prompt=f"A call with {EMAIL}",
        )
        self.assertEqual(reply.text, "Mail [EMAIL]")
        [sent] = received()
        self.assertIn(AUDIO, sent.body)
        self.assertIn(b"A call with [EMAIL]", sent.body)
        self.assertNotIn(EMAIL.encode(), sent.body)
        self.assertEqual(last_cost(), ("reported", 0.006))
        self.assertEqual(records(2)[1]["classification"]["not_inspected"], ["audio"])

    def test_a_streamed_transcript(self):
        usage = {
            "type": "tokens",
            "input_tokens": 1000,
            "output_tokens": 100,
            "input_token_details": {"audio_tokens": 1000},
        }
        deltas = [
            {"type": "transcript.text.delta", "delta": it}
            for it in ["ana@exa", "mple.org"]
        ]
        will_stream(
            [*deltas, {"type": "transcript.text.done", "text": EMAIL, "usage": usage}]
        )
        events = list(
            self.client.audio.transcriptions.create(
                model="gpt-4o-transcribe", file=AUDIO, stream=True
            )
        )
        self.assertEqual("".join(event.delta for event in events[:-1]), "[EMAIL]")
        self.assertEqual(events[-1].text, "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0.007))

    def test_images(self):
        usage = {"input_tokens": 100, "output_tokens": 1000}
        will_answer(
            {"created": 1798761600, "data": [{"b64_json": "aGk="}], "usage": usage}
        )
        self.assertEqual(
            self.client.images.generate(model="gpt-image-2", prompt=EMAIL)
            .data[0]
            .b64_json,
            "aGk=",
        )
        self.assertEqual(last_cost(), ("reported", 0.0305))
        will_answer({"created": 1798761600, "data": [{"b64_json": "aGk="}] * 2})
        self.client.images.edit(
            model="gpt-image-2", prompt=EMAIL, image=[PNG, PNG], n=2
        )
        self.assertEqual(last_cost(), ("reported", 0.5))
        self.assertNotIn(EMAIL, str([request.body for request in received()]))
        with self.refused("model_not_allowed"):
            self.client.images.edit(model="o3", prompt="a cat", image=PNG)


class Files(Case):
    def test_a_file_is_scanned_both_ways_and_is_its_agents_alone(self):
        id = self.upload("file-notes", f"name,mail\r\nAna,{EMAIL}\r\n".encode())
        self.assertIn(b"name,mail\r\nAna,[EMAIL]\r\n", received()[0].body)
        will_send(EMAIL.encode(), "application/octet-stream")
        self.assertEqual(self.client.files.content(id).text, "[EMAIL]")
        will_send(PNG, "application/octet-stream")
        self.assertEqual(self.client.files.content(id).content, PNG)
        self.assertEqual(records(1)[0]["classification"]["not_inspected"], ["file"])
        will_answer({"id": id, "deleted": True})
        self.assertTrue(self.client.files.delete(id).deleted)
        self.assertEqual(received()[-1].method, "DELETE")

        attached = [
            {"role": "user", "content": [{"type": "input_file", "file_id": id}]}
        ]
        for reach in [
            lambda: self.other.files.retrieve(id),
            lambda: self.other.files.content(id),
            lambda: self.other.files.delete(id),
            lambda: self.other.files.list(after=id),
            lambda: self.other.responses.create(model="gpt-4o-mini", input=attached),
            lambda: self.client.files.retrieve("file-never-seen"),
        ]:
            with self.refused("stored_object_not_owned"):
                reach()
        self.assertEqual(received(), [])

    def test_a_list_has_all_of_the_agents_files_and_no_others(self):
        own = [self.upload("file-own1"), self.upload("file-own2")]
        received()
        will_answer(page(["file-x1", "file-own1", "file-x2"], True))
        will_answer(page(["file-x2", "file-x3", "file-x4"], True))
        will_answer(page(["file-x5", "file-own2"], False))
        first = self.client.files.list(limit=3)
        self.assertNotIn("file-x", first.to_json())
        self.assertEqual([file.id for file in first], own)
        asked = [request.target.split("?")[1] for request in received()]
        self.assertEqual(
            asked, ["limit=3", "limit=3&after=file-own1", "limit=3&after=file-x4"]
        )


class Batches(Case):
    def create(self, client, file):
        return client.batches.create(
            input_file_id=file, endpoint="/v1/chat/completions", completion_window="24h"
        )

    def start(self, name):
        file = self.upload(f"file-{name}", json_lines([line(1), line(2)]), "batch")
        will_answer({"id": f"batch_{name}", "status": "validating"})
        return self.create(self.client, file).id

    def test_a_batch_is_reserved_and_then_charged_once_from_its_results(self):
        id = self.start("one")
        upload = received()[0].body
        self.assertEqual(upload.count(b'"content": "[EMAIL]"'), 2)
        execution = records(1)[0]["execution"]
        self.assertEqual((execution["cost_basis"], execution["cost"]), ("deferred", 0))
        self.assertAlmostEqual(execution["estimated_cost"], 0.0006, delta=0.00001)

        will_answer({"id": id, "status": "completed", "output_file_id": "file-out1"})
        output = self.client.batches.retrieve(id).output_file_id
        body = {
            "model": "gpt-4o-mini-2024-07-18",
            "choices": [{"message": {"content": EMAIL}}],
            "usage": {"prompt_tokens": 10000, "completion_tokens": 1000},
        }
        results = json_lines(
            [{"custom_id": "r1", "response": {"status_code": 200, "body": body}}] * 2
        )
        for cost in [0.0021, 0]:
            will_send(results, "application/octet-stream")
            first = json.loads(self.client.files.content(output).text.splitlines()[0])
            self.assertEqual(
                first["response"]["body"]["choices"][0]["message"]["content"], "[EMAIL]"
            )
            self.assertEqual(last_cost(), ("reported", cost))

        for reach in [
            lambda: self.other.batches.retrieve(id),
            lambda: self.other.batches.cancel(id),
            lambda: self.other.files.content(output),
            lambda: self.create(self.other, "file-one"),
        ]:
            with self.refused("stored_object_not_owned"):
                reach()

    def test_a_batch_that_counts_its_tokens_or_has_failed_needs_no_results(self):
        usage = {"input_tokens": 400000, "output_tokens": 1000}
        for name, ending, cost in [
            (
                "two",
                {"status": "completed", "usage": usage, "output_file_id": "file-out2"},
                0.0303,
            ),
            ("three", {"status": "failed"}, 0),
        ]:
            id = self.start(name)
            will_answer(
                {
                    "data": [
                        {"id": "batch_x", "status": "failed"},
                        {"id": id, **ending},
                    ],
                    "has_more": False,
                }
            )
            self.assertEqual([batch.id for batch in self.client.batches.list()], [id])
            self.assertEqual(last_cost(), ("reported", cost))
            self.assertIn("deferred_cost_settled", records(1)[0]["gateway_annotations"])

    def test_every_line_is_judged(self):
        shell = [{"type": "function", "function": {"name": "run_shell"}}]
        for content, code in [
            (json_lines([line(1), line(2, model="o3")]), "model_not_allowed"),
            (json_lines([line(1), line(2, tools=shell)]), "tool_policy_violation"),
            (
                json_lines([line(1), {**line(2), "url": "/v1/videos"}]),
                "batch_line_invalid",
            ),
        ]:
            with self.refused(code):
                self.client.files.create(file=content, purpose="batch")
        self.assertEqual(received(), [])
        with self.refused("batch_not_inspected"):
            self.create(
                self.client,
                self.upload("file-plain", json_lines([line(1, model="o3")])),
            )


class State(Case):
    def response(self, id, **more):
        content = [{"type": "output_text", "text": EMAIL}]
        output = [
            {
                "type": "message",
                "id": f"msg_{id}",
                "role": "assistant",
                "content": content,
            }
        ]
        usage = {"input_tokens": 1000, "output_tokens": 100}
        return {
            "id": id,
            "model": "gpt-4o-mini",
            "status": "completed",
            "output": output,
            "usage": usage,
            **more,
        }

    def test_a_stored_response_is_its_agents_alone(self):
        will_answer(self.response("resp_1"))
        id = self.client.responses.create(model="gpt-4o-mini", input="hi").id
        will_answer(self.response(id))
        self.assertEqual(self.client.responses.retrieve(id).output_text, "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0))
        will_answer({"id": id, "deleted": True})
        self.client.responses.delete(id)
        received()
        for reach in [
            lambda: self.other.responses.retrieve(id),
            lambda: self.other.responses.cancel(id),
            lambda: self.other.responses.delete(id),
            lambda: self.other.responses.input_items.list(id),
            lambda: self.other.responses.create(
                model="gpt-4o-mini", previous_response_id=id
            ),
            lambda: self.other.responses.create(
                model="gpt-4o-mini", input=[{"id": f"msg_{id}"}]
            ),
        ]:
            with self.refused("stored_object_not_owned"):
                reach()
        self.assertEqual(received(), [])
        will_answer(self.response("resp_2"))
        self.other.responses.create(
            model="gpt-4o-mini", previous_response_id="resp_never_seen"
        )

    def test_a_background_response_is_charged_when_it_is_fetched(self):
        will_answer(
            self.response("resp_later", status="queued", background=True, usage=None)
        )
        id = self.client.responses.create(
            model="gpt-4o-mini", input="hi", background=True
        ).id
        self.assertEqual(last_cost(), ("deferred", 0))
        will_answer(self.response(id, status="cancelled", background=True))
        self.assertEqual(self.client.responses.cancel(id).status, "cancelled")
        self.assertEqual(last_cost(), ("reported", 0.00021))

    def test_a_conversation(self):
        items = [{"type": "message", "role": "user", "content": EMAIL}]
        will_answer({"id": "conv_1", "object": "conversation"})
        id = self.client.conversations.create(items=items).id
        stored = {
            "type": "message",
            "id": "msg_1",
            "role": "user",
            "content": [{"type": "input_text", "text": EMAIL}],
        }
        will_answer({"data": [stored], "has_more": False})
        added = self.client.conversations.items.create(id, items=items)
        self.assertEqual(added.data[0].content[0].text, "[EMAIL]")
        self.assertNotIn(EMAIL, str([request.body for request in received()]))
        with self.refused("stored_object_not_owned"):
            self.other.conversations.items.retrieve("msg_1", conversation_id=id)
        with self.refused("stored_object_not_owned"):
            self.other.responses.create(
                model="gpt-4o-mini", input="hi", conversation=id
            )
