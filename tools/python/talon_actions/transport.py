"""Sends requests to Talon. The key goes to the configured address and nowhere else.

`http.client` follows no redirect and uses no proxy, which is why it is used here.
"""

import http.client
import json
import re
import ssl
import time
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from .errors import Refused, Unavailable

# An answer holds the arguments twice at most, and they have up to 256 KiB.
ANSWER_BYTES_MAX = 2 * 1024 * 1024
# How long a connection may be silent. It must be longer than one long poll.
SILENCE_SECONDS_MAX = 30.0
FIRST_PAUSE_SECONDS = 0.1
PAUSE_SECONDS_MAX = 2.0


class TransientError(Exception):
    """One request got no answer, or an answer that says to ask again."""


class Transport:
    """Opens a new connection for each request, so threads can share it."""

    def __init__(self, url: str, key: str, tls: ssl.SSLContext | None) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("Talon's URL starts with http:// or https:// and a host")
        if "@" in address.netloc or address.query or address.fragment:
            raise ValueError("Talon's URL has no user, password, query or fragment")
        if tls is not None and address.scheme != "https":
            raise ValueError("`tls` is given, but Talon's URL is not https")
        # The check in http.client would put a malformed key into its error.
        if not re.fullmatch(r"[!-~]+", key):
            raise ValueError("the agent's key is printable ASCII, with no white space")
        self._address = address
        self._host = address.hostname
        self._port = address.port or (443 if address.scheme == "https" else 80)
        self._key = key
        self._tls = tls

    def request(
        self,
        method: str,
        path: str,
        body: str | None,
        headers: dict[str, str],
        retry_seconds: float,
    ) -> dict[str, Any]:
        """Returns Talon's answer. The request must be one that is safe to send again."""
        give_up_at = time.monotonic() + retry_seconds
        pause_seconds = FIRST_PAUSE_SECONDS
        while True:
            try:
                status, content = self._exchange(method, path, body, headers)
                return self._read_answer(status, content)
            except TransientError as error:
                failure = str(error)
            if time.monotonic() + pause_seconds > give_up_at:
                raise Unavailable(f"Talon is unavailable: {failure}")
            time.sleep(pause_seconds)
            pause_seconds = min(2 * pause_seconds, PAUSE_SECONDS_MAX)

    def _connection(self) -> http.client.HTTPConnection:
        if self._address.scheme == "https":
            return http.client.HTTPSConnection(
                self._host, self._port, timeout=SILENCE_SECONDS_MAX, context=self._tls
            )
        return http.client.HTTPConnection(
            self._host, self._port, timeout=SILENCE_SECONDS_MAX
        )

    def _exchange(
        self, method: str, path: str, body: str | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        all_headers = {name: value.encode() for name, value in headers.items()}
        all_headers["Authorization"] = f"Bearer {self._key}".encode()
        all_headers["Content-Type"] = b"application/json"
        target = self._address.path.rstrip("/") + path
        connection = self._connection()
        try:
            connection.request(method, target, body, all_headers)
            response = connection.getresponse()
            content = response.read(ANSWER_BYTES_MAX + 1)
        except ssl.SSLCertVerificationError as error:
            message = f"Talon's certificate is not trusted: {error.verify_message}"
            raise Unavailable(message) from None
        except OSError as error:
            raise TransientError(error) from None
        except http.client.HTTPException as error:
            # Its text can quote the answer, and a wrong server may echo the request.
            raise TransientError(type(error).__name__) from None
        finally:
            connection.close()
        if len(content) > ANSWER_BYTES_MAX:
            raise Unavailable("the answer has more than 2 MiB; check Talon's URL")
        if response.length:
            raise TransientError("the answer was cut short")
        return response.status, content

    def _read_answer(self, status: int, content: bytes) -> dict[str, Any]:
        if 300 <= status < 400:
            raise Unavailable(f"HTTP {status} is not followed; give Talon's own URL")
        answer = parse_object(content)
        refusal = self._refusal_in(answer)
        if status in (408, 429) or status >= 500:
            raise TransientError(refusal or f"HTTP {status}")
        if refusal is not None:
            raise refusal
        # A denied operation comes with a 403, and is an answer like any other.
        if not answer or (status >= 400 and "operation" not in answer):
            raise Unavailable(
                f"the answer (HTTP {status}) is not Talon's; check the URL"
            )
        return answer

    def _refusal_in(self, answer: dict[str, Any]) -> Refused | None:
        match answer:
            case {"error": {"code": str(code), "message": str(message)}}:
                return Refused(self._without_key(code), self._without_key(message))
            case {"error": str(message), "code": str(code)}:
                return Refused(self._without_key(code), self._without_key(message))
            case _:
                return None

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]")


def parse_object(content: bytes) -> dict[str, Any]:
    """Parses a JSON object with every digit kept. Anything else gives an empty one."""
    try:
        parsed = json.loads(content, parse_float=Decimal)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
