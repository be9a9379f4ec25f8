"""Runs a Talon of its own for the console's tests, with a provider that does as it is told."""

import json
import os
import subprocess
import tempfile
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

# A reply has 1,000 tokens, so it costs 2.50 at the first price and 0.01 at the second.
PRICES = """currency: {currency}
providers:
  openai:
    models:
      dear: {{input_per_1m: 0, output_per_1m: 2500}}
      gpt-4o-mini: {{input_per_1m: 0, output_per_1m: 10}}
"""

CONFIG = """data_dir: data
agents_dir: agents
agents_reload_interval: 0
gateway:
  providers:
    openai:
      enabled: true
      base_url: "{provider}"
      secret_name: openai-key
      tool_policy_action: filter
    keyless: {{enabled: true, base_url: "{provider}", secret_name: keyless-key}}
  organization_policy: {{defaults: {{pii_action: warn}}}}
"""

ACTIONS = """actions:
  definitions:
    refund:
      input_schema:
        type: object
        additionalProperties: false
        properties: {order: {}, memo: {}}
      review: {fields: [order], non_material: [memo]}
      destination: {url: "PROVIDER/refunds", success: {status_codes: [200]}}
    payout:
      input_schema:
        type: object
        additionalProperties: false
        required: [order]
        properties: {order: {type: string}}
      destination: {url: "PROVIDER/payouts", success: {status_codes: [200]}}
policies:
  approvals:
    rules:
      refunds: {actions: [refund], approver_groups: [finance]}
      payouts: {actions: [payout], approver_groups: [finance]}
    argument_rules:
      contracts: {actions: [payout], argument: order, type: string, operator: eq,
                  value: contract, effect: require_approval, approver_groups: [legal]}
      never: {actions: [payout], argument: order, type: string, operator: eq,
              value: forbidden, effect: deny}
"""


class Provider(BaseHTTPRequestHandler):
    """Answers `status:404` with that status, `call:X` with a tool call, and all else with an echo."""

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        text = request["messages"][-1]["content"] if "messages" in request else ""
        status = 200
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if self.path.endswith("/payouts"):
            status = 500
        elif text.startswith("status:"):
            status = int(text.removeprefix("status:"))
        elif text.startswith("call:"):
            arguments = json.dumps({"to": text.removeprefix("call:")})
            function = {"name": "send_mail", "arguments": arguments}
            call = {"id": "call_2", "type": "function", "function": function}
            message = {"role": "assistant", "tool_calls": [call]}
        reply = {
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1000},
        }
        body = json.dumps(reply if status == 200 else {"error": {}}).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@dataclass
class Answer:
    status: int
    headers: Message
    body: Any


class Site:
    """A directory with a configuration, and the server on it. `TALON` names the program."""

    def __init__(self) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.directory = Path(self.scratch.name)
        self.provider = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
        threading.Thread(target=self.provider.serve_forever, daemon=True).start()
        self.provider_url = f"http://127.0.0.1:{self.provider.server_port}"
        self.program = os.environ["TALON"]
        path = f"{Path(self.program).parent}:{os.environ['PATH']}"
        self.environment = {"HOME": self.scratch.name, "PATH": path, "no_proxy": "*"}
        self.agent_keys: dict[str, str] = {}
        self.write("talon.config.yaml", CONFIG.format(provider=self.provider_url))
        self.set_currency("USD")
        (self.directory / "agents").mkdir()
        self.start()

    def start(self) -> None:
        self.server = subprocess.Popen(
            [self.program, "serve", "--port", "0", "--log-level", "error"],
            cwd=self.directory,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for line in self.server.stdout or []:
            if line.startswith("REST API: "):
                self.url = line.removeprefix("REST API: ").strip()
            if line.startswith("Ready"):
                break
        self.admin_key = (self.directory / "data/keys/admin.key").read_text().strip()

    def stop(self) -> None:
        self.server.terminate()
        self.server.communicate()

    def close(self) -> None:
        self.stop()
        self.provider.shutdown()
        self.provider.server_close()
        self.scratch.cleanup()

    def write(self, name: str, text: str) -> None:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def edit_config(self, old: str, new: str) -> None:
        text = (self.directory / "talon.config.yaml").read_text()
        self.write("talon.config.yaml", text.replace(old, new))

    def set_currency(self, currency: str) -> None:
        self.write("pricing/models.yaml", PRICES.format(currency=currency))

    def shell(self, script: str) -> str:
        """Runs commands beside the configuration, and returns what they print."""
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.directory,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def send(
        self,
        path: str,
        key: str,
        body: Any = None,
        headers: dict[str, str] | None = None,
    ) -> Answer:
        """Sends a POST if there is a body, and otherwise a GET."""
        request = urllib.request.Request(
            self.url + path,
            data=None if body is None else json.dumps(body).encode(),
            headers={
                "authorization": f"Bearer {key}",
                "content-type": "application/json",
                **(headers or {}),
            },
        )
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Answer(response.status, response.headers, json.load(response))

    def write_agent(self, name: str, rest: str = "", of_agent: str = "") -> None:
        """`of_agent` is further keys of the `agent` block, each after a comma."""
        text = f"agent: {{name: {name}{of_agent}}}\n{rest}"
        text = text.replace("PROVIDER", self.provider_url)
        self.write(f"agents/{name}/agent.talon.yaml", text)

    def reload(self) -> list[Any]:
        """Puts the files in force, and returns their errors."""
        return list(self.send("/v1/config/reload", self.admin_key, {}).body["errors"])

    def key_of(self, agent: str) -> str:
        if agent not in self.agent_keys:
            issued = self.send(f"/v1/agents/{agent}/keys", self.admin_key, {})
            self.agent_keys[agent] = issued.body["key"]
        return self.agent_keys[agent]

    def call(
        self,
        agent: str,
        text: str = "hello",
        session: str = "",
        provider: str = "openai",
        **of_body: Any,
    ) -> Answer:
        messages = [{"role": "user", "content": text}]
        body = {
            "model": "gpt-4o-mini",
            "messages": messages,
            "max_tokens": 1,
            **of_body,
        }
        headers = {"x-talon-session-id": session} if session else {}
        path = f"/v1/proxy/{provider}/v1/chat/completions"
        return self.send(path, self.key_of(agent), body, headers)

    def ask(
        self, agent: str, operation: str, action: str = "refund", **arguments: Any
    ) -> Any:
        """Establishes an operation in the session `desk`, and returns it."""
        body = {
            "operation_id": operation,
            "action": action,
            "arguments": arguments or {"order": operation},
        }
        headers = {"x-talon-session-id": "desk"}
        answer = self.send("/v1/action-operations", self.key_of(agent), body, headers)
        assert answer.status in (202, 403), answer.body
        return answer.body.get("operation")

    def approver(self, name: str, groups: str) -> str:
        return self.shell(f"talon approver add --name {name} --groups {groups}")

    def decide(self, key: str, operation: Any, decision: str = "approve") -> None:
        path = f"/v1/approvals/{operation['approval']['id']}/decisions"
        answer = self.send(path, key, {"decision": decision, "reason": "checked"})
        assert answer.status == 200, answer.body
