"""An agent's routes to its operations, with one method for each."""

import json
import math
import ssl
from typing import Any, Literal
from urllib.parse import quote

from .errors import Refused, Unavailable
from .transport import Transport
from .views import Attempt, Claim, Operation

Outcome = Literal["succeeded", "failed", "unknown"]

OPERATIONS = "/v1/action-operations"
# Talon takes a longer value of these headers for absent.
HEADER_BYTES_MAX = 1024


class Talon:
    """A Talon server, as one agent sees it. Threads and tasks may share it.

    Args:
        url: Where Talon's REST API is, such as `http://127.0.0.1:8080`.
        key: The agent's key.
        client: What manages the agent's sessions. It is shown as their `managed_by`.
        retry_seconds: How long each request is tried again while Talon is unavailable.
        tls: The context for an https URL. The default trusts the system's authorities.
    """

    def __init__(
        self,
        url: str,
        key: str,
        *,
        client: str = "python",
        retry_seconds: float = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        check_header("client", client)
        check_seconds("retry_seconds", retry_seconds)
        self._transport = Transport(url, key, tls)
        self._client = client
        self._retry_seconds = retry_seconds

    def establish(
        self, operation_id: str, action: str, arguments_json: str, session: str | None
    ) -> Operation:
        """Binds the id to the action and its arguments. Go on with the result's id."""
        headers = {"X-Talon-Client": self._client}
        if session is not None:
            check_header("session", session)
            headers["X-Talon-Session-ID"] = session
        body = (
            f'{{"operation_id":{json.dumps(operation_id)},'
            f'"action":{json.dumps(action)},"arguments":{arguments_json}}}'
        )
        answer = self._transport.request(
            "POST", OPERATIONS, body, headers, self._retry_seconds
        )
        return operation_in(answer)

    def operation(self, operation_id: str, wait_seconds: float = 0) -> Operation:
        """Reads an operation, and waits while it awaits approval or is executing."""
        path = operation_path(operation_id)
        if wait_seconds > 0:
            path += f"?wait={math.ceil(wait_seconds * 1000)}ms"
        return operation_in(self._request("GET", path))

    def claim(self, operation_id: str) -> Claim:
        """Starts an attempt.

        Sending this again is safe: if a claim's answer was lost, Talon refuses the next one.
        """
        answer = self._request("POST", operation_path(operation_id) + "/attempts")
        match answer:
            case {
                "attempt": {"id": str(attempt_id), "idempotency_key": str(key)},
                "arguments": dict(arguments),
            }:
                return Claim(Attempt(attempt_id, operation_id, key), arguments)
            case _:
                message = (
                    "the claim handed over no arguments, so Talon has made the attempt"
                )
                raise Refused("action_not_external", message)

    def report(
        self, attempt: Attempt, outcome: Outcome, *, retry: bool = True
    ) -> Operation:
        """Records an attempt's outcome. Saying the same again changes nothing."""
        path = operation_path(attempt.operation_id)
        path += f"/attempts/{quote(attempt.id, safe='')}/outcome"
        body = json.dumps({"outcome": outcome})
        retry_seconds = self._retry_seconds if retry else 0
        answer = self._transport.request("POST", path, body, {}, retry_seconds)
        return operation_in(answer)

    def complete_session(self, session: str) -> None:
        """Says that no more work will come in this session. That cannot be undone."""
        check_header("session", session)
        self._request("POST", f"/v1/sessions/{quote(session, safe='')}/complete")

    def _request(self, method: str, path: str) -> dict[str, Any]:
        return self._transport.request(method, path, None, {}, self._retry_seconds)


def operation_path(operation_id: str) -> str:
    return f"{OPERATIONS}/{quote(operation_id, safe='')}"


def operation_in(answer: dict[str, Any]) -> Operation:
    try:
        return Operation.from_view(answer["operation"])
    except (KeyError, TypeError, AttributeError):
        raise Unavailable("the answer holds no operation; check Talon's URL") from None


def check_header(name: str, value: object) -> None:
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError(f"`{name}` is a string of printable characters")
    if not 1 <= len(value.encode()) <= HEADER_BYTES_MAX:
        raise ValueError(f"`{name}` has 1 to {HEADER_BYTES_MAX} bytes")


def check_seconds(name: str, seconds: float) -> None:
    if not math.isfinite(seconds) or seconds < 0:
        raise ValueError(f"`{name}` is a finite number of seconds, and not negative")
