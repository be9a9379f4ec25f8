"""Operation ids. They come from the caller alone, so that a replay arrives at the same one."""

import hashlib
import json
import re

OPERATION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")
HEX_TO_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")


def derived_id(*parts: str) -> str:
    """Returns a valid operation id that depends on these texts alone.

    It has no digit, so Talon never takes it for someone's number. It is an unkeyed digest,
    which can be guessed back, so do not derive it from personal data.
    """
    if not parts or not all(isinstance(part, str) and part for part in parts):
        raise ValueError(
            "an id is derived from one or more strings, none of them empty"
        )
    # Any change here would give work in flight a second id, and so a second effect.
    digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    return "op-" + digest[:32].translate(HEX_TO_LETTERS)


def check_operation_id(operation_id: object) -> None:
    if not isinstance(operation_id, str) or not OPERATION_ID.fullmatch(operation_id):
        raise ValueError(
            "an operation id is 1 to 128 letters, digits and `_-.:`, and starts with a "
            "letter or a digit; derived_id() makes one from any text"
        )
