"""A relay in front of Talon, at which a test loses or changes one request or its answer."""

import http.client
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


# Gets a function that forwards the request. It returns the answer, or `None` to hang up.
Fault = Callable[[Callable[[], Answer]], Answer | None]


def step_of(method: str, path: str) -> str:
    if method == "GET":
        return "wait"
    if path.endswith("/attempts"):
        return "claim"
    return "report" if path.endswith("/outcome") else "establish"


class Relay(ThreadingHTTPServer):
    def __init__(self, talon_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.talon_port = talon_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        # Each of these is used once, for the next request of the step that it is filed under.
        self.faults: dict[str, Fault] = {}
        self.steps: list[str] = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        step = step_of(self.command, self.path)
        self.server.steps.append(step)
        fault = self.server.faults.pop(step, None)
        try:
            answer = fault(lambda: self.forward(body)) if fault else self.forward(body)
            if answer is not None:
                self.answer(answer)
        except ConnectionError:
            # The test has killed one side, and the other sees its connection close.
            return

    do_GET = do_POST

    def forward(self, body: bytes) -> Answer:
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.server.talon_port, timeout=60
        )
        try:
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            return Answer(response.status, response.read())
        finally:
            connection.close()

    def answer(self, answer: Answer) -> None:
        self.send_response(answer.status)
        headers = {"Content-Length": str(len(answer.body))} | answer.headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the requests out of the tests' output."""
