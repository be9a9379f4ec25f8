"""The parts of Talon's answers that this package reads. Any other field is ignored."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Operation:
    """One action with exact arguments, as Talon last showed it."""

    id: str
    status: str
    is_external: bool
    approval_id: str | None
    approval_status: str | None
    # The reason of the reviewer who settled the approval, if they gave one.
    reason: str | None

    @classmethod
    def from_view(cls, view: dict[str, Any]) -> Self:
        approval = view.get("approval") or {}
        return cls(
            id=view["operation_id"],
            status=view["operation_status"],
            is_external=view["execution_profile"] == "externally_executed",
            approval_id=approval.get("id"),
            approval_status=approval.get("status"),
            reason=approval.get("reason"),
        )


@dataclass(frozen=True)
class Attempt:
    """One try at an operation. The idempotency key is the same on every try."""

    id: str
    operation_id: str
    idempotency_key: str


@dataclass(frozen=True)
class Claim:
    """The permission to run the function once, with these arguments."""

    attempt: Attempt
    arguments: dict[str, Any]
