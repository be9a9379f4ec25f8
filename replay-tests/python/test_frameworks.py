"""Runs the examples of tools/python, with the real frameworks and scripted models."""

import asyncio
import importlib
import os
import re
import subprocess
import sys
import unittest
from contextlib import chdir, contextmanager

import agents
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from talon_actions import derived_id
from talon_site import EXAMPLES, ROOT, Site, key_of


def setUpModule():
    global site, with_langgraph, with_openai_agents
    # Neither framework may send traces anywhere.
    agents.set_tracing_disabled(True)
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_")):
            del os.environ[name]

    site = Site({"a": (EXAMPLES / "actions.yaml").read_text()})
    unittest.addModuleCleanup(site.close)
    unittest.enterModuleContext(chdir(site.path))
    os.environ.update(TALON_URL=site.url, AGENT_KEY=key_of("a"))
    sys.path.append(str(EXAMPLES))
    with_langgraph = importlib.import_module("with_langgraph")
    with_openai_agents = importlib.import_module("with_openai_agents")


class Guide(unittest.TestCase):
    def test_its_code_is_that_of_the_examples(self):
        guide = (ROOT / "docs/guides/python.md").read_text()
        files = [path.read_text() for path in EXAMPLES.iterdir() if path.is_file()]
        blocks = re.findall(r"```(?:python|yaml)\n(.*?)```", guide, re.DOTALL)
        self.assertEqual(len(blocks), 4)
        for block in blocks:
            self.assertTrue(any(block in file for file in files), block)

    def test_the_script_refunds_once(self):
        command = [sys.executable, "-B", EXAMPLES / "refund.py", "A-1042", "40.10"]
        first = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(first.kill)
        site.decide("refund-A-1042", "approve")
        self.assertEqual(first.communicate(timeout=60)[0], "Refunded 40.10 EUR.\n")
        second = subprocess.run(
            command, capture_output=True, text=True, timeout=60, check=False
        )
        self.assertIn("has already been carried out", second.stderr)
        self.assertEqual(site.refunds("A-1042"), ["40.10"])


class ScriptedChatModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


class LangGraph(unittest.TestCase):
    def setUp(self):
        self.thread = self._testMethodName
        self.config = {"configurable": {"thread_id": self.thread}}

    @contextmanager
    def graph(self, *replies):
        """Builds the graph anew, as another process would. Only the checkpoints carry over."""
        model = ScriptedChatModel(messages=iter(replies))
        with SqliteSaver.from_conn_string("checkpoints.db") as checkpointer:
            yield with_langgraph.build_graph(model, checkpointer)

    def ask_for_refunds(self, *orders):
        """Runs until the graph is interrupted. Each tool call's id is its order."""
        calls = [
            {"name": "refund", "id": order, "args": {"order": order, "eur": 40.1}}
            for order in orders
        ]
        with self.graph(AIMessage("", tool_calls=calls)) as graph:
            question = {"messages": [("user", "My parcel was lost.")]}
            return graph.invoke(question, self.config, durability="sync")

    def resume(self):
        with self.graph("Done.") as graph:
            return graph.invoke(Command(resume=True), self.config, durability="sync")

    def decide(self, order, decision):
        site.decide(derived_id(self.thread, order), decision)

    def tool_results(self, state):
        return [
            message.content for message in state["messages"] if message.type == "tool"
        ]

    def test_the_model_sees_the_functions_own_schema(self):
        schema = with_langgraph.refund.tool_call_schema.model_json_schema()
        types = {name: field["type"] for name, field in schema["properties"].items()}
        self.assertEqual(types, {"order": "string", "eur": "number"})
        self.assertEqual(schema["description"], "Refund an order.")

    def test_only_an_approval_lets_a_resumed_graph_refund(self):
        state = self.ask_for_refunds("L-1")
        operation = site.operation(derived_id(self.thread, "L-1"))
        waiting_for = {"approval": operation["approval"]["id"]}
        self.assertEqual(state["__interrupt__"][0].value, waiting_for)
        self.assertEqual(operation["session_id"], self.thread)
        session = site.admin(f"GET /v1/sessions/{self.thread}")
        self.assertEqual(session["managed_by"], "langgraph")

        self.assertEqual(self.resume()["__interrupt__"][0].value, waiting_for)
        self.assertEqual(site.refunds("L-1"), [])

        self.decide("L-1", "approve")
        state = self.resume()
        self.assertEqual(self.tool_results(state), ["Refunded 40.1 EUR."])
        self.assertEqual(state["messages"][-1].content, "Done.")
        self.assertEqual(site.refunds("L-1"), ["40.1"])

    def test_a_replay_from_an_earlier_checkpoint_does_not_refund_again(self):
        self.ask_for_refunds("L-2")
        with self.graph() as graph:
            before_the_tool = graph.get_state(self.config).config
        self.decide("L-2", "approve")
        self.resume()
        with self.graph("Done.") as graph:
            state = graph.invoke(None, before_the_tool, durability="sync")
        self.assertIn("already been carried out", self.tool_results(state)[0])
        self.assertEqual(site.refunds("L-2"), ["40.1"])

    def test_two_calls_of_one_step_are_decided_apart(self):
        self.ask_for_refunds("L-3", "L-4")
        self.decide("L-3", "approve")
        self.assertIn("__interrupt__", self.resume())
        self.decide("L-4", "reject")
        approved, rejected = self.tool_results(self.resume())
        self.assertIn("already been carried out", approved)
        self.assertIn("rejected by a reviewer. Reason: checked the ledger", rejected)
        self.assertEqual((site.refunds("L-3"), site.refunds("L-4")), (["40.1"], []))


class OpenAiAgents(unittest.IsolatedAsyncioTestCase):
    async def run_agent(self, order, call_id):
        """Runs the agent on a model that asks for one refund, and returns the tool's result."""
        call = function_call("refund", {"order": order, "eur": 40.1}, call_id=call_id)
        model = ScriptedModel([[call], [assistant_message("Done.")]])
        result = await agents.Runner.run(
            with_openai_agents.agent.clone(model=model),
            "My parcel was lost.",
            context=with_openai_agents.Ticket("ticket-7"),
        )
        self.assertEqual(result.final_output, "Done.")
        return model.last_call.input[-1]["output"]

    async def run_and_decide(self, order, decision):
        deciding = asyncio.to_thread(
            site.decide, derived_id("ticket-7", order), decision
        )
        result, _ = await asyncio.gather(self.run_agent(order, "call-1"), deciding)
        return result

    def test_the_model_sees_the_functions_own_schema(self):
        tool = with_openai_agents.refund
        fields = tool.params_json_schema["properties"]
        types = {name: field["type"] for name, field in fields.items()}
        self.assertEqual(types, {"order": "string", "eur": "number"})
        self.assertEqual(fields["eur"]["description"], "The amount in euros.")
        self.assertEqual((tool.name, tool.description), ("refund", "Refund an order."))

    async def test_a_second_run_with_another_call_id_does_not_refund_again(self):
        self.assertEqual(
            await self.run_and_decide("O-1", "approve"), "Refunded 40.1 EUR."
        )
        self.assertIn("already been carried out", await self.run_agent("O-1", "call-2"))
        self.assertEqual(site.refunds("O-1"), ["40.1"])
        session = site.admin("GET /v1/sessions/ticket-7")
        self.assertEqual(session["managed_by"], "openai-agents")

    async def test_the_model_is_told_of_a_rejection(self):
        self.assertIn("checked the ledger", await self.run_and_decide("O-2", "reject"))
        self.assertEqual(site.refunds("O-2"), [])
