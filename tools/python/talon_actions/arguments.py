"""Carries a function's arguments to JSON and back, without changing a number."""

import json
import math
from decimal import Decimal
from typing import Any

# Talon has the same limit. Here it also stops a list that contains itself.
DEPTH_MAX = 32


def encode(value: Any, path: str = "arguments", depth: int = 1) -> str:
    """Returns JSON in which a `Decimal` is a number with its own digits.

    Subclasses, such as enums, are refused, because they would come back as another type.
    """
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return json.dumps(value)
    if kind in (float, Decimal):
        is_finite = value.is_finite() if kind is Decimal else math.isfinite(value)
        if not is_finite:
            raise ValueError(f"{path} is not a finite number")
        return str(value)
    if kind not in (list, tuple, dict):
        raise TypeError(
            f"{path} is of type {kind.__name__}; pass None, bool, int, float, Decimal, "
            "str, list, tuple or dict, or name the parameter in `context`"
        )
    if depth > DEPTH_MAX:
        raise ValueError(f"the arguments are nested more than {DEPTH_MAX} levels deep")
    if kind is dict:
        return encode_object(value, path, depth)
    items = [encode(item, f"{path}[]", depth + 1) for item in value]
    return "[" + ",".join(items) + "]"


def encode_object(value: dict[Any, Any], path: str, depth: int) -> str:
    members = []
    for key, member in value.items():
        if type(key) is not str:
            raise TypeError(f"{path} has a key that is not a string")
        encoded = encode(member, f"{path}.{key}", depth + 1)
        members.append(f"{json.dumps(key)}:{encoded}")
    return "{" + ",".join(members) + "}"


def with_types_of(sent: Any, claimed: Any) -> Any:
    """Returns the value from the claim, in the Python types of the value that was sent."""
    if type(claimed) in (int, Decimal) and type(sent) in (float, Decimal):
        return type(sent)(claimed)
    if isinstance(claimed, dict) and isinstance(sent, dict):
        return {key: with_types_of(sent.get(key), claimed[key]) for key in claimed}
    if (
        isinstance(claimed, list)
        and isinstance(sent, list | tuple)
        and len(claimed) == len(sent)
    ):
        return type(sent)(map(with_types_of, sent, claimed))
    return claimed
