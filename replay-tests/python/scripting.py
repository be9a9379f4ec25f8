"""Scripts the stand-in provider, and reads what it received and what Talon recorded."""

import base64
import json
import os
import struct
import urllib.request
import zlib
from dataclasses import dataclass
from typing import Any

TALON = os.environ["TALON_URL"]
PROXY = TALON + "/v1/proxy"
KEY = "key-of-a"
OTHER_KEY = "key-of-b"
EMAIL = "ana@example.org"


@dataclass
class Received:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


def post(path: str, value: object) -> bytes:
    request = urllib.request.Request(
        os.environ["PROVIDER_URL"] + path,
        json.dumps(value).encode(),
        {"content-type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return bytes(response.read())


def will_send(
    body: bytes,
    content_type: str,
    status: int = 200,
    headers: dict[str, str] | None = None,
) -> None:
    all_headers = {"content-type": content_type, **(headers or {})}
    post("/script/reply", {"status": status, "headers": all_headers, "body": [*body]})


def will_answer(
    value: object, status: int = 200, headers: dict[str, str] | None = None
) -> None:
    will_send(json.dumps(value).encode(), "application/json", status, headers)


def will_stream(events: list[dict[str, Any]], name_key: str = "type") -> None:
    lines = [f"event: {it[name_key]}\ndata: {json.dumps(it)}\n\n" for it in events]
    will_send("".join(lines).encode(), "text/event-stream")


def json_lines(values: list[Any]) -> bytes:
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def frame(kind: str, payload: object, message_type: str = "event") -> bytes:
    """One message of an AWS event stream."""
    fields = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    head = b""
    for name, value in fields.items():
        head += bytes([len(name)]) + name.encode()
        head += struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event: object) -> bytes:
    """A maker's own event, as InvokeModel frames it."""
    encoded = base64.b64encode(json.dumps(event).encode()).decode()
    return frame("chunk", {"bytes": encoded, "p": "abcdefgh"})


def will_send_frames(frames: list[bytes]) -> None:
    will_send(b"".join(frames), "application/vnd.amazon.eventstream")


def received() -> list[Received]:
    """The requests since the last look. It also drops the replies that are left."""
    requests = json.loads(post("/script/received", None))
    return [
        Received(**{**request, "body": bytes(request["body"])}) for request in requests
    ]


def records(limit: int) -> Any:
    """The latest evidence, the newest first."""
    request = urllib.request.Request(
        f"{TALON}/v1/evidence?limit={limit}",
        headers={"authorization": "Bearer " + os.environ["ADMIN_KEY"]},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def last_cost() -> tuple[str, float]:
    execution = records(1)[0]["execution"]
    return execution["cost_basis"], round(execution["cost"], 9)


def claude_message(text: str) -> dict[str, Any]:
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    }


def claude_events(pieces: list[str]) -> list[dict[str, Any]]:
    usage = {"input_tokens": 1000, "output_tokens": 1}
    start = {**claude_message(""), "content": [], "usage": usage}
    block = {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    return [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": it} for it in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 100},
        },
        {"type": "message_stop"},
    ]


def gemini_reply(text: str) -> dict[str, Any]:
    content = {"role": "model", "parts": [{"text": text}]}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100},
    }
