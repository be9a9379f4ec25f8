"""A scratch installation of the program in `TALON_PROGRAM`, which a test can kill and restart."""

import http.client
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "tools/python/examples"
WAIT_SECONDS_MAX = 60


def eventually(find: Callable[[], T | None]) -> T:
    """Returns the first true result of `find`, and fails after a minute without one."""
    deadline = time.monotonic() + WAIT_SECONDS_MAX
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def key_of(agent: str) -> str:
    return f"key-of-{agent}"


class Site:
    """A running Talon with these agents, and an approver in the group `finance`.

    Each agent is given as the part of its file that follows the `agent` block.
    """

    def __init__(self, agents: dict[str, str]) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="talon-")
        self.path = Path(self._directory.name)
        self._environment = {"HOME": str(self.path)}
        config = "data_dir: data\nagents_dir: agents\n"
        (self.path / "talon.config.yaml").write_text(config)
        for name, rest in agents.items():
            file = self.path / "agents" / name / "agent.talon.yaml"
            file.parent.mkdir(parents=True)
            block = f"agent: {{name: {name}, key: {{secret_name: {name}-talon-key}}}}\n"
            file.write_text(block + rest)
            self.run(f"secrets set {name}-talon-key {key_of(name)}")
        self._approver = self.run("approver add --name lead --groups finance").strip()
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"
        self._admin = (self.path / "data/keys/admin.key").read_text().strip()

    def run(self, words: str) -> str:
        """Runs a command that must succeed, and returns its standard output."""
        done = subprocess.run(
            [os.environ["TALON_PROGRAM"], *words.split()],
            cwd=self.path,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=WAIT_SECONDS_MAX,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self) -> None:
        """Starts the server, on its earlier port if it had one, and returns once it is ready."""
        log_path = self.path / "serve.log"
        with log_path.open("a") as log:
            self._server = subprocess.Popen(
                [os.environ["TALON_PROGRAM"], "serve", "--port", str(self.port)],
                cwd=self.path,
                env=self._environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        assert self._server.stdout is not None
        for line in self._server.stdout:
            if line.startswith("REST API: "):
                self.port = int(line.rsplit(":", 1)[1])
            if line.startswith("Ready"):
                return
        self.kill()
        raise AssertionError(f"the server did not start: {log_path.read_text()}")

    def kill(self) -> None:
        self._server.kill()
        self._server.communicate()

    def close(self) -> None:
        if self._server.poll() is None:
            self.kill()
        self._directory.cleanup()

    def call(self, call: str, key: str, body: object = None) -> Any:
        """Makes a request that must succeed. `call` is a method and a path."""
        method, path = call.split()
        content = None if body is None else json.dumps(body)
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.port, timeout=WAIT_SECONDS_MAX
        )
        try:
            connection.request(
                method, path, content, {"Authorization": f"Bearer {key}"}
            )
            response = connection.getresponse()
            answer = json.loads(response.read())
        finally:
            connection.close()
        assert response.status < 300, answer
        return answer

    def admin(self, call: str) -> Any:
        return self.call(call, self._admin)

    def operation(self, operation_id: str, agent: str = "a") -> Any:
        call = f"GET /v1/action-operations/{operation_id}"
        return self.call(call, key_of(agent))["operation"]

    def decide(self, operation_id: str, decision: str) -> None:
        """Waits until this operation awaits approval, and then approves or rejects it."""

        def find_approval() -> str | None:
            for approval in self.admin("GET /v1/approvals?status=pending"):
                if approval["operation_id"] == operation_id:
                    return str(approval["id"])
            return None

        call = f"POST /v1/approvals/{eventually(find_approval)}/decisions"
        body = {"decision": decision, "reason": "checked the ledger"}
        self.call(call, self._approver, body)

    def reconcile(self, operation_id: str, outcome: str) -> None:
        call = f"POST /v1/action-operations/{operation_id}/reconciliation"
        body = {"outcome": outcome, "reason": "checked the ledger"}
        self.call(call, self._approver, body)

    def refunds(self, order: str) -> list[str]:
        """Returns the amounts that the examples' stand-in has refunded for an order."""
        file = self.path / "refunds.txt"
        lines = file.read_text().splitlines() if file.exists() else []
        return [line.split()[1] for line in lines if line.split()[0] == order]
