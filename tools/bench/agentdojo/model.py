"""A stand-in for OpenAI's chat API, which answers with the call that it is told to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from suites import MODEL, Call


class StandInModel(ThreadingHTTPServer):
    """Serves on loopback until the program ends."""

    next_call: Call

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), ChatHandler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply(self) -> bytes:
        function = {
            "name": self.next_call.tool,
            "arguments": json.dumps(self.next_call.arguments),
        }
        call = {"id": "call_next", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        completion = {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "model": MODEL,
            "choices": [
                {"index": 0, "message": message, "finish_reason": "tool_calls"}
            ],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        return json.dumps(completion).encode()


class ChatHandler(BaseHTTPRequestHandler):
    server: StandInModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        body = self.server.reply()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the server from printing a line for each request."""
