"""Takes one call through its operation: to a claim, and from there to a report.

Nothing is kept on disk. Talon grants one claim at a time, and the function runs only when
this very call has received one. That is what makes a crash at any point safe.
"""

import logging
import time

from .client import Outcome, Talon
from .errors import (
    AttemptFailed,
    NoEffect,
    OperationError,
    OutcomeUnknown,
    Refused,
    TalonError,
    error_for,
)
from .views import Attempt, Claim, Operation

logger = logging.getLogger("talon_actions")

LONG_POLL_SECONDS_MAX = 20.0
CLAIMABLE = ("authorized", "failed")
UNSETTLED = ("awaiting_approval", "executing")
# These refusals of a claim say that the status has changed since it was read.
STATUS_CHANGED = (
    "approval_expired",
    "attempt_already_in_progress",
    "operation_already_succeeded",
    "operation_cancelled",
    "operation_outcome_unknown",
)


class Call:
    """One call of a governed function, whose operation is established."""

    def __init__(self, talon: Talon, operation: Operation, wait_seconds: float) -> None:
        self._talon = talon
        self._operation = operation
        self._wait_ends_at = time.monotonic() + wait_seconds

    def seconds_left(self) -> float:
        return max(0.0, self._wait_ends_at - time.monotonic())

    def refresh(self) -> None:
        self._operation = self._talon.operation(self._operation.id)

    def wait_for_change(self) -> None:
        seconds = min(self.seconds_left(), LONG_POLL_SECONDS_MAX)
        self._operation = self._talon.operation(self._operation.id, seconds)

    def try_claim(self) -> Claim | None:
        """Returns a claim, or `None` if the caller should wait and try again."""
        if self._operation.status not in CLAIMABLE + UNSETTLED:
            raise error_for(self._operation)
        # A claim on any other action would have Talon carry it out.
        if not self._operation.is_external:
            message = "a governed function needs an action with `destination: {type: external}`"
            raise Refused("action_not_external", message)
        if self._operation.status in CLAIMABLE:
            try:
                return self._talon.claim(self._operation.id)
            except Refused as refusal:
                if refusal.code not in STATUS_CHANGED:
                    raise
            # The open attempt may be this call's own, with its answer lost. It may as well be
            # another worker's, so this call can neither act on it nor report it as failed.
            self.refresh()
        if self._operation.status in CLAIMABLE + UNSETTLED and self.seconds_left() > 0:
            return None
        if self._operation.status in CLAIMABLE:
            raise AttemptFailed(self._operation)
        raise error_for(self._operation)

    def report_success(self, attempt: Attempt) -> None:
        self._report(attempt, "succeeded", retry=True)

    def report_error(self, attempt: Attempt, error: Exception) -> OperationError:
        """Reports that the function raised, and returns the error for its caller.

        `NoEffect` must not travel on: an enclosing governed function would take it for its own.
        """
        if isinstance(error, NoEffect):
            self._report(attempt, "failed", retry=True)
            return AttemptFailed(self._operation)
        self._report(attempt, "unknown", retry=True)
        return OutcomeUnknown(self._operation)

    def report_interruption(self, attempt: Attempt) -> None:
        """Reports a function that was told to stop. It tries once, so as not to delay that."""
        self._report(attempt, "unknown", retry=False)

    def _report(self, attempt: Attempt, outcome: Outcome, *, retry: bool) -> None:
        try:
            self._operation = self._talon.report(attempt, outcome, retry=retry)
        except TalonError as error:
            # Raising would hide what the function did, and invite a second try under a new
            # id. Talon takes the missing report for `unknown`, and blocks the operation.
            logger.error(
                "Talon has not recorded the outcome `%s` of attempt %s of operation %s, "
                "so an approver must reconcile it: %s",
                outcome,
                attempt.id,
                attempt.operation_id,
                error,
            )
