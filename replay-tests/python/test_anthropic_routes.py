"""Files and batches, with Anthropic's client. Costs are at the built-in prices."""

import unittest

import anthropic
from scripting import (
    EMAIL,
    KEY,
    OTHER_KEY,
    PROXY,
    claude_message,
    json_lines,
    last_cost,
    received,
    will_answer,
    will_send,
)


def request(**more):
    messages = [{"role": "user", "content": EMAIL}]
    params = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 1000,
        "messages": messages,
        **more,
    }
    return {"custom_id": "r1", "params": params}


class Routes(unittest.TestCase):
    client = anthropic.Anthropic(base_url=f"{PROXY}/anthropic", api_key=KEY)
    other = anthropic.Anthropic(base_url=f"{PROXY}/anthropic", api_key=OTHER_KEY)

    def setUp(self):
        received()

    def refused(self, code):
        return self.assertRaisesRegex(anthropic.PermissionDeniedError, code)

    def test_a_batchs_results_come_through_talon_and_settle_it(self):
        batch = {
            "id": "msgbatch_1",
            "type": "message_batch",
            "processing_status": "in_progress",
        }
        will_answer(batch)
        id = self.client.messages.batches.create(requests=[request(), request()]).id
        self.assertNotIn(EMAIL.encode(), received()[0].body)
        self.assertEqual(last_cost(), ("deferred", 0))

        # Nothing listens at this port, so the client fails if it is sent there.
        url = f"http://127.0.0.1:1/v1/messages/batches/{id}/results"
        will_answer({**batch, "processing_status": "ended", "results_url": url})
        succeeded = {"type": "succeeded", "message": claude_message(EMAIL)}
        lines = [
            {"custom_id": "r1", "result": it} for it in [succeeded, {"type": "expired"}]
        ]
        will_send(json_lines(lines), "application/binary")
        results = list(self.client.messages.batches.results(id))
        self.assertEqual(results[0].result.message.content[0].text, "[EMAIL]")
        self.assertEqual(last_cost(), ("reported", 0.00225))

        with self.refused("stored_object_not_owned"):
            self.other.messages.batches.results(id)
        will_answer({"data": [batch], "has_more": True, "first_id": id, "last_id": id})
        will_answer({"data": [], "has_more": False})
        self.assertEqual(list(self.other.messages.batches.list()), [])
        self.assertEqual(received()[-1].target, f"/v1/messages/batches?after_id={id}")

    def test_a_batch_that_is_over_the_budget_or_has_a_blocked_model_is_refused(self):
        with self.refused("budget_exceeded"):
            self.client.messages.batches.create(
                requests=[request(max_tokens=64000)] * 300
            )
        with self.refused("model_not_allowed"):
            self.client.messages.batches.create(
                requests=[request(), request(model="claude-opus-5")]
            )
        self.assertEqual(received(), [])

    def test_a_file_is_its_agents_alone(self):
        will_answer({"id": "file_01", "type": "file"})
        id = self.client.files.upload(file=("a.txt", EMAIL.encode(), "text/plain")).id
        self.assertNotIn(EMAIL.encode(), received()[0].body)
        will_answer({"data": [{"id": "file_02"}], "next_page": "more"})
        will_answer({"data": [{"id": id}], "next_page": None})
        self.assertEqual([file.id for file in self.client.files.list()], [id])

        document = {"type": "document", "source": {"type": "file", "file_id": id}}
        attached = request(messages=[{"role": "user", "content": [document]}])
        with self.refused("stored_object_not_owned"):
            self.other.messages.create(**attached["params"])
        with self.refused("stored_object_not_owned"):
            self.other.messages.batches.create(requests=[attached])
