"""The official MCP client in a sandbox, calling a server that is built with the same SDK."""

import asyncio
import os
import unittest

import httpx2
import uvicorn
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer


def without_no_transform(app):
    """Does what the manual asks of a proxy in front of a server that streams."""

    async def serve(scope, receive, send):
        async def send_without_the_header(message):
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name, value)
                    for name, value in message["headers"]
                    if name != b"cache-control"
                ]
            await send(message)

        await app(scope, receive, send_without_the_header)

    return serve


class ThroughTheHooks(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.seen = []
        desk = MCPServer("desk")

        @desk.tool(name="tickets.close")
        def close(ticket: int) -> str:
            self.seen.append(ticket)
            return f"closed {ticket}"

        @desk.tool()
        def find(who: str) -> dict[str, str]:
            self.seen.append(who)
            return {"contact": "bob@example.net"}

        @desk.tool()
        def drop_all() -> None:
            self.seen.append("dropped")

        if os.environ["SERVER_REPLIES"] == "json":
            app = desk.streamable_http_app(json_response=True)
        else:
            app = without_no_transform(desk.streamable_http_app())
        port = int(os.environ["SERVER_PORT"])
        self.server = uvicorn.Server(
            uvicorn.Config(app, port=port, log_level="critical")
        )
        self.serving = asyncio.create_task(self.server.serve())
        async with asyncio.timeout(60):
            while not self.server.started:
                await asyncio.sleep(0.05)

    async def asyncTearDown(self):
        self.server.should_exit = True
        await self.serving

    async def test_each_era_of_the_protocol(self):
        versions = []
        for mode in ["auto", "legacy"]:
            async with httpx2.AsyncClient(trust_env=False) as http:
                url = os.environ["SANDBOX_URL"]
                transport = streamable_http_client(url, http_client=http)
                async with Client(transport, mode=mode) as client:
                    versions.append(client.protocol_version)
                    await self.use(client)
        self.assertEqual(versions, ["2026-07-28", "2025-11-25"])
        self.assertEqual(self.seen, ["[EMAIL]", 7] * 2)

    async def use(self, client):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        self.assertEqual(tools, ["tickets.close", "find"])
        found = await client.call_tool("find", {"who": "ana@example.org"})
        self.assertEqual(found.structured_content, {"contact": "[EMAIL]"})
        self.assertNotIn("@", found.content[0].text)
        await self.assert_refused(client, "drop_all", {})

        # A denied call leaves the session open, so that the same call can be made again.
        await self.assert_refused(client, "tickets.close", {"ticket": 7})
        await self.approve_what_waits()
        closed = await client.call_tool("tickets.close", {"ticket": 7})
        self.assertEqual(closed.content[0].text, "closed 7")
        await self.assert_refused(client, "tickets.close", {"ticket": 7})

    async def assert_refused(self, client, tool, arguments):
        seen = list(self.seen)
        with self.assertRaises(MCPError):
            await client.call_tool(tool, arguments)
        self.assertEqual(self.seen, seen)

    async def approve_what_waits(self):
        headers = {"authorization": f"Bearer {os.environ['APPROVER_KEY']}"}
        async with httpx2.AsyncClient(
            base_url=os.environ["TALON_URL"], headers=headers, trust_env=False
        ) as approver:
            listed = await approver.get("/v1/approvals", params={"status": "pending"})
            [waiting] = listed.json()
            path = f"/v1/approvals/{waiting['id']}/decisions"
            (await approver.post(path, json={"decision": "approve"})).raise_for_status()
