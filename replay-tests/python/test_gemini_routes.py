"""Gemini's routes besides generateContent, with Google's client. Costs are at the built-in prices."""

import io
import json
import unittest
import urllib.error
import urllib.request

from google import genai
from scripting import (
    EMAIL,
    KEY,
    OTHER_KEY,
    PROXY,
    TALON,
    gemini_reply,
    json_lines,
    last_cost,
    received,
    will_answer,
    will_send,
    will_stream,
)

MODEL = "gemini-2.5-flash"
USAGE = {
    "total_input_tokens": 1000,
    "total_output_tokens": 60,
    "total_thought_tokens": 40,
}


def client(key):
    return genai.Client(api_key=key, http_options={"base_url": f"{PROXY}/gemini"})


def will_open_upload(id):
    # Nothing listens at this port, so the client fails if it is sent there.
    url = f"http://127.0.0.1:1/upload/v1beta/files?upload_id={id}&upload_protocol=resumable"
    will_answer(
        {}, headers={"x-goog-upload-url": url, "x-goog-upload-status": "active"}
    )


class Case(unittest.TestCase):
    def setUp(self):
        received()
        self.client = client(KEY)
        self.other = client(OTHER_KEY)

    def refused(self, code):
        return self.assertRaisesRegex(Exception, code)

    def upload(self, name, content):
        will_open_upload(f"up-{name}")
        uri = f"https://generativelanguage.googleapis.com/v1beta/files/{name}"
        file = {"name": f"files/{name}", "uri": uri, "mimeType": "text/plain"}
        will_answer({"file": file}, headers={"x-goog-upload-status": "final"})
        return self.client.files.upload(
            file=io.BytesIO(content), config={"mime_type": "text/plain"}
        )


class Interactions(Case):
    def test_an_interaction_is_redacted_charged_and_its_agents_alone(self):
        steps = [{"type": "model_output", "content": [{"type": "text", "text": EMAIL}]}]
        reply = {
            "id": "v1_abc",
            "model": MODEL,
            "status": "completed",
            "steps": steps,
            "usage": USAGE,
        }
        will_answer(reply)
        tools = [{"type": "function", "name": name} for name in ["run_shell", "mail"]]
        made = self.client.interactions.create(model=MODEL, input=EMAIL, tools=tools)
        self.assertEqual(made.steps[0].content[0].text, "[EMAIL]")
        [sent] = received()
        self.assertEqual(
            (sent.json["input"], sent.json["tools"]), ("[EMAIL]", tools[1:])
        )
        self.assertEqual(last_cost(), ("reported", 0.00055))

        will_answer(reply)
        self.assertEqual(self.client.interactions.get(made.id).id, made.id)
        self.assertEqual(last_cost(), ("reported", 0))
        with self.refused("stored_object_not_owned"):
            self.other.interactions.get(made.id)
        with self.refused("stored_object_not_owned"):
            self.other.interactions.create(
                model=MODEL, input="hi", previous_interaction_id=made.id
            )

    def events(self, tool):
        def step(index, start, deltas):
            yield {"event_type": "step.start", "index": index, "step": start}
            for delta in deltas:
                yield {"event_type": "step.delta", "index": index, "delta": delta}
            yield {"event_type": "step.stop", "index": index}

        call = {"type": "function_call", "id": "c1", "name": tool, "arguments": {}}
        texts = [{"type": "text", "text": it} for it in ["ana@exa", "mple.org"]]
        arguments = [
            {"type": "arguments_delta", "arguments": it}
            for it in ['{"to":"bob@', 'example.net"}']
        ]
        done = {"id": "v1_stream", "status": "requires_action", "usage": USAGE}
        return [
            {
                "event_type": "interaction.created",
                "interaction": {"id": "v1_stream", "status": "in_progress"},
            },
            *step(0, {"type": "model_output"}, texts),
            *step(1, call, arguments),
            {"event_type": "interaction.completed", "interaction": done},
        ]

    def test_a_stream(self):
        will_stream(self.events("mail"), "event_type")
        events = list(
            self.client.interactions.create(model=MODEL, input="hi", stream=True)
        )
        deltas = [event.delta for event in events if event.event_type == "step.delta"]
        self.assertEqual(
            "".join(it.text for it in deltas if it.type == "text"), "[EMAIL]"
        )
        arguments = "".join(
            it.arguments for it in deltas if it.type == "arguments_delta"
        )
        self.assertEqual(json.loads(arguments), {"to": "[EMAIL]"})
        self.assertEqual(last_cost(), ("reported", 0.00055))

    def test_a_stream_that_calls_a_forbidden_tool_ends_in_an_error(self):
        will_stream(self.events("run_shell"), "event_type")
        events = list(
            self.client.interactions.create(model=MODEL, input="hi", stream=True)
        )
        self.assertEqual(events[-1].error.code, "tool_policy_violation")
        self.assertNotIn("run_shell", str(events[:-1]))


class Others(Case):
    def test_embeddings(self):
        will_answer(
            {
                "embeddings": [{"values": [0.5]}],
                "usageMetadata": {"promptTokenCount": 1000},
            }
        )
        reply = self.client.models.embed_content(
            model="gemini-embedding-001", contents=EMAIL
        )
        self.assertEqual(reply.embeddings[0].values, [0.5])
        self.assertNotIn(EMAIL.encode(), received()[0].body)
        self.assertEqual(last_cost(), ("reported", 0.00015))

    def test_cached_content_is_charged_for_its_tokens_and_its_time(self):
        cache = {
            "name": "cachedContents/c1",
            "model": f"models/{MODEL}",
            "updateTime": "2027-01-01T10:00:00.123456Z",
            "expireTime": "2027-01-01T12:00:00.123456Z",
            "usageMetadata": {"totalTokenCount": 10000},
        }
        will_answer(cache)
        name = self.client.caches.create(
            model=MODEL, config={"contents": [EMAIL], "ttl": "7200s"}
        ).name
        self.assertNotIn(EMAIL.encode(), received()[0].body)
        self.assertEqual(last_cost(), ("reported", 0.093))
        will_answer(cache)
        self.client.caches.update(name=name, config={"ttl": "7200s"})
        self.assertEqual(received()[0].method, "PATCH")
        self.assertEqual(last_cost(), ("reported", 0.09))

        will_answer({"cachedContents": [cache]})
        self.assertEqual(list(self.other.caches.list()), [])
        with self.refused("stored_object_not_owned"):
            self.other.caches.delete(name=name)
        with self.refused("stored_object_not_owned"):
            self.other.models.generate_content(
                model=MODEL, contents="hi", config={"cached_content": name}
            )

    def test_an_upload_goes_through_talon(self):
        file = self.upload("notes", f"Mail {EMAIL}".encode())
        opened, content = received()
        self.assertNotIn("x-goog-upload-header-content-length", opened.headers)
        self.assertEqual(
            content.target,
            opened.target + "?upload_id=up-notes&upload_protocol=resumable",
        )
        self.assertEqual(content.body, b"Mail [EMAIL]")
        will_answer(gemini_reply("Read"))
        self.client.models.generate_content(model=MODEL, contents=[file])
        with self.refused("stored_object_not_owned"):
            self.other.models.generate_content(model=MODEL, contents=[file])

    def test_an_uploads_ticket_is_good_for_that_upload_alone(self):
        def post(url):
            try:
                return urllib.request.urlopen(urllib.request.Request(url, b"{}"))
            except urllib.error.HTTPError as refusal:
                return refusal

        will_open_upload("up-ticket")
        url = post(f"{PROXY}/gemini/upload/v1beta/files?key={KEY}").headers[
            "x-goog-upload-url"
        ]
        self.assertTrue(url.startswith(TALON))
        self.assertNotIn(KEY, url)
        self.assertEqual(post(url).status, 200)
        self.assertEqual(post(url.replace("up-ticket", "up-notes")).status, 401)
        elsewhere = url.replace(
            "upload/v1beta/files", f"v1beta/models/{MODEL}:generateContent"
        )
        self.assertEqual(post(elsewhere).status, 401)


class Batches(Case):
    def batch(self, name, state, **more):
        return {
            "name": f"batches/{name}",
            "metadata": {"state": f"BATCH_STATE_{state}", **more},
        }

    def test_a_batch_in_the_body(self):
        will_answer(self.batch("b1", "PENDING"))
        name = self.client.batches.create(model=MODEL, src=[{"contents": EMAIL}]).name
        self.assertNotIn(EMAIL.encode(), received()[0].body)
        self.assertEqual(last_cost(), ("deferred", 0))
        output = {
            "inlinedResponses": {
                "inlinedResponses": [{"response": gemini_reply(EMAIL)}]
            }
        }
        will_answer(self.batch("b1", "SUCCEEDED", output=output))
        done = self.client.batches.get(name=name)
        self.assertEqual(done.dest.inlined_responses[0].response.text, "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0.000275))
        with self.refused("stored_object_not_owned"):
            self.other.batches.cancel(name=name)

    def test_a_batch_in_a_file(self):
        lines = [{"key": "r1", "request": {"contents": [{"parts": [{"text": EMAIL}]}]}}]
        file = self.upload("requests", json_lines(lines))
        self.assertNotIn(EMAIL.encode(), received()[1].body)
        will_answer(self.batch("b2", "PENDING"))
        name = self.client.batches.create(model=MODEL, src=file.name).name
        will_answer(
            self.batch("b2", "SUCCEEDED", output={"responsesFile": "files/batch-b2"})
        )
        results = self.client.batches.get(name=name).dest.file_name

        moved = "https://generativelanguage.googleapis.com/download/v1beta/files/batch-b2:download?alt=media"
        will_answer({}, 302, {"location": moved})
        will_send(
            json_lines([{"key": "r1", "response": gemini_reply(EMAIL)}]),
            "application/jsonl",
        )
        self.assertIn(b"[EMAIL]", self.client.files.download(file=results))
        self.assertEqual(last_cost(), ("reported", 0.000275))
