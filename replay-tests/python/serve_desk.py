"""A help desk's MCP server, built with the official Python SDK and pydantic.

It speaks on standard input and output. With a port, it serves Streamable HTTP with sessions on
loopback, and prints its URL. The 2026-07-28 protocol has no sessions, so its callers share a count.

Usage: python serve_desk.py [--port N]
"""

import argparse
import socket
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import uvicorn
from mcp.server.mcpserver import (
    AcceptedElicitation,
    Context,
    Elicit,
    ElicitationResult,
    Image,
    MCPServer,
    Resolve,
)
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import AwareDatetime, BaseModel, Field, HttpUrl, NaiveDatetime
from pydantic_core import to_json

# In base64, this makes a block of 900 KB.
PICTURE_BYTES = 675_000
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
FIRST_PROTOCOL_WITHOUT_SESSIONS = "2026-07-28"

desk = MCPServer("desk", log_level="WARNING", warn_on_duplicate_tools=False)
counts: Counter[str] = Counter()


class Priority(Enum):
    LOW = "low"
    HIGH = "high"


class Card(BaseModel):
    method: Literal["card"]
    last_digits: Annotated[str, Field(min_length=4, max_length=4)]


class Credit(BaseModel):
    method: Literal["credit"]
    points: Annotated[int, Field(gt=0)]


class Topic(BaseModel):
    name: str
    children: list["Topic"] | None = None


class Approver(BaseModel):
    name: str


def echo(**arguments: object) -> str:
    """Writes the arguments as JSON, as pydantic read them, without those that are None."""
    given = {name: value for name, value in arguments.items() if value is not None}
    return to_json(given, exclude_none=True).decode()


def add_to_count(context: Context) -> int:
    session = (context.headers or {}).get("mcp-session-id", "")
    counts[session] += 1
    return counts[session]


@desk.tool()
def tuples(point: tuple[int, int], command: tuple[str, ...] | None = None) -> str:
    """Answers with its arguments."""
    return echo(point=point, command=command)


@desk.tool()
def times(
    at: datetime | None = None,
    naive: NaiveDatetime | None = None,
    aware: AwareDatetime | None = None,
    day: date | None = None,
    hour: time | None = None,
    wait: timedelta | None = None,
) -> str:
    """Answers with its arguments."""
    return echo(at=at, naive=naive, aware=aware, day=day, hour=hour, wait=wait)


@desk.tool()
def formats(
    id: UUID | None = None,
    amount: Decimal | None = None,
    path: Path | None = None,
    link: HttpUrl | None = None,
    word: Annotated[str, Field(pattern=r"^\w+$")] | None = None,
) -> str:
    """Answers with its arguments."""
    return echo(id=id, amount=amount, path=path, link=link, word=word)


@desk.tool()
def nullable(note: str | None, priority: Priority | None = None) -> str:
    """Answers with its arguments."""
    return to_json({"note": note, "priority": priority}).decode()


@desk.tool()
def nested(
    payment: Annotated[Card | Credit, Field(discriminator="method")] | None = None,
    labels: dict[str, int] | None = None,
    extra: dict[str, Any] | None = None,
    limit: int = 10,
) -> str:
    """Answers with its arguments."""
    return echo(payment=payment, labels=labels, extra=extra, limit=limit)


@desk.tool()
def tree(root: Topic) -> str:
    """Answers with its arguments."""
    return echo(root=root)


@desk.tool()
async def count(context: Context) -> str:
    """Adds one to the count."""
    return str(add_to_count(context))


@desk.tool()
def picture() -> Image:
    """Answers with a large image."""
    return Image(data=PNG_SIGNATURE.ljust(PICTURE_BYTES, b"\0"), format="png")


def ask_for_approver() -> Elicit[Approver]:
    """The SDK sends this as a request, or from 2026-07-28 on as an input-required result."""
    return Elicit("Who approves this?", Approver)


@desk.tool()
async def ask(
    answer: Annotated[ElicitationResult[Approver], Resolve(ask_for_approver)],
    context: Context,
) -> str:
    """Asks first, then adds one to the count."""
    if not isinstance(answer, AcceptedElicitation):
        return f"not done: {answer.action}"
    add_to_count(context)
    return f"done for {answer.data.name}"


def later() -> str:
    """Was added later."""
    return "later"


@desk.tool()
async def add_tool(context: Context) -> str:
    """Adds the tool `later`."""
    desk.add_tool(later)
    # Newer clients subscribe to notices, and older ones get them in their session.
    await context.notify_tools_changed()
    if (context.protocol_version or "") < FIRST_PROTOCOL_WITHOUT_SESSIONS:
        await context.session.send_tool_list_changed()
    return "added"


@desk.tool()
def fail() -> str:
    """Answers with a tool error."""
    raise ToolError("no such ticket")


def serve_http(port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(desk.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run(sockets=[listener])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    port = parser.parse_args().port
    if port is None:
        desk.run()
    else:
        serve_http(port)


if __name__ == "__main__":
    main()
