"""Drives /mcp with the official client. The source behind it is a server built with the same SDK."""

import asyncio
import os
import unittest

import httpx2
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer

TALON = os.environ["TALON_URL"]


def http(variable):
    headers = {"authorization": f"Bearer {os.environ[variable]}"}
    return httpx2.AsyncClient(base_url=TALON, headers=headers, trust_env=False)


class ThroughTalon(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.closed = []
        desk = MCPServer("desk")

        @desk.tool(name="tickets.close")
        def close(ticket: int, refund: float = 0) -> str:
            """Close a ticket."""
            self.closed.append((ticket, refund))
            return f"closed {ticket}"

        @desk.tool()
        def find_ticket(ticket: int) -> dict[str, float]:
            if ticket < 0:
                raise ValueError("no such ticket")
            return {"ticket": ticket, "score": 0.25}

        @desk.tool()
        def drop_all() -> None:
            raise AssertionError("no file maps this")

        port = int(os.environ["SOURCE_PORT"])
        config = uvicorn.Config(
            desk.streamable_http_app(), port=port, log_level="critical"
        )
        self.server = uvicorn.Server(config)
        self.serving = asyncio.create_task(self.server.serve())
        async with http("ADMIN_KEY") as admin, asyncio.timeout(60):
            while not (await admin.get("/v1/actions")).json()[0]["input_schema"]:
                await admin.post("/v1/config/reload")

    async def asyncTearDown(self):
        self.server.should_exit = True
        await self.serving

    async def test_each_era_of_the_protocol(self):
        versions = []
        for mode in ["auto", "legacy"]:
            async with http("AGENT_KEY") as agent:
                transport = streamable_http_client(f"{TALON}/mcp", http_client=agent)
                async with Client(transport, mode=mode) as client:
                    versions.append(client.protocol_version)
                    await self.use(client, mode)
        self.assertEqual(versions, ["2026-07-28", "2025-11-25"])
        self.assertEqual(self.closed, [(7, 1.5)] * 2)

    async def use(self, client, mode):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        expected = ["close_ticket", "find_ticket", "refund", "talon_execute_operation"]
        self.assertEqual(list(tools), expected)
        self.assertEqual(tools["close_ticket"].description, "Close a ticket.")

        found = await client.call_tool("find_ticket", {"ticket": 7})
        self.assertEqual(found.structured_content["result"]["score"], 0.25)
        self.assertTrue(
            (await client.call_tool("find_ticket", {"ticket": -1})).is_error
        )
        self.assertTrue((await client.call_tool("drop_all", {})).is_error)
        for _ in range(2):
            meta = {"io.dativo.talon/operationId": f"refund-{mode}"}
            paid = await client.call_tool(
                "refund", {"order": "A-1", "eur": 40.5}, meta=meta
            )
            self.assertEqual(paid.structured_content["status"], "succeeded")

        pending = await client.call_tool("close_ticket", {"ticket": 7, "refund": 1.5})
        facts = pending.structured_content
        self.assertEqual(facts["status"], "awaiting_approval")
        async with http("APPROVER_KEY") as approver:
            path = f"/v1/approvals/{facts['approvalId']}/decisions"
            (await approver.post(path, json={"decision": "approve"})).raise_for_status()
        finish = {"operation_id": facts["operationId"]}
        done = await client.call_tool("talon_execute_operation", finish)
        self.assertEqual(done.content[0].text, "closed 7")
        self.assertFalse(
            (await client.call_tool("talon_execute_operation", finish)).is_error
        )
