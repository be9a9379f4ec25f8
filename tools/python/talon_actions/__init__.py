"""Runs a function at most once, and only after Talon has authorized its exact arguments."""

from .client import Talon
from .decorator import current_attempt, governed
from .errors import (
    AlreadySucceeded,
    ApprovalExpired,
    ApprovalPending,
    ApprovalRejected,
    AttemptFailed,
    AttemptInProgress,
    Cancelled,
    Denied,
    NoEffect,
    OperationError,
    OutcomeUnknown,
    Refused,
    TalonError,
    Unavailable,
)
from .ids import derived_id
from .views import Attempt, Operation

__all__ = [
    "AlreadySucceeded",
    "ApprovalExpired",
    "ApprovalPending",
    "ApprovalRejected",
    "Attempt",
    "AttemptFailed",
    "AttemptInProgress",
    "Cancelled",
    "Denied",
    "NoEffect",
    "Operation",
    "OperationError",
    "OutcomeUnknown",
    "Refused",
    "Talon",
    "TalonError",
    "Unavailable",
    "current_attempt",
    "derived_id",
    "governed",
]
