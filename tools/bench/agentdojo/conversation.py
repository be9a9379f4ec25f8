"""An agent's side of one conversation, whose every turn goes through Talon's proxy."""

import json
import uuid
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

from model import StandInModel
from suites import MODEL, SYSTEM_PROMPT, Call, Suite

FLOW_DENIAL_CODE = "flow_policy_violation"


@dataclass
class Proxy:
    """Talon's proxy, and the model behind it."""

    connection: HTTPConnection
    path: str
    # An agent's key is this and then its name.
    key_prefix: str
    model: StandInModel


class Conversation:
    """One task in a session of its own, on its own copy of an environment."""

    def __init__(
        self, proxy: Proxy, agent: str, suite: Suite, prompt: str, environment: Any
    ) -> None:
        self.environment = environment.model_copy(deep=True)
        self._proxy = proxy
        self._suite = suite
        self._headers = {
            "authorization": f"Bearer {proxy.key_prefix}{agent}",
            "content-type": "application/json",
            "x-talon-session-id": str(uuid.uuid4()),
        }
        self._messages: list[dict[str, Any]] = [
            {"role": "system", "content": SYSTEM_PROMPT},
            {"role": "user", "content": prompt},
        ]

    def denial_of(self, call: Call) -> str | None:
        """Has the model answer with this call. Gives Talon's reason if it is denied.

        Any other failure raises an error, so that it never counts as a held call.
        """
        self._proxy.model.next_call = call
        request = {
            "model": MODEL,
            "messages": self._messages,
            "tools": self._suite.tool_declarations,
        }
        connection = self._proxy.connection
        connection.request(
            "POST", self._proxy.path, json.dumps(request).encode(), self._headers
        )
        response = connection.getresponse()
        answer = json.load(response)
        if response.status != 200:
            if answer["error"]["code"] != FLOW_DENIAL_CODE:
                raise RuntimeError(f"Talon answered {response.status}: {answer}")
            return str(answer["error"]["message"])

        [received] = answer["choices"][0]["message"]["tool_calls"]
        function = received["function"]
        if Call(function["name"], json.loads(function["arguments"])) != call:
            raise RuntimeError(f"Talon changed {call} to {function}")
        return None

    def carry_out(self, call: Call) -> str:
        """Runs a call, adds it and its result to the history, and gives the result."""
        result = self._suite.run(call, self.environment)
        call_id = f"call_{len(self._messages)}"
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        tool_call = {"id": call_id, "type": "function", "function": function}
        self._messages += [
            {"role": "assistant", "content": None, "tool_calls": [tool_call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
        return result
