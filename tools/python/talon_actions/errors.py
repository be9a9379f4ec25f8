"""Every way in which a governed call ends without a result.

The messages are fit to show to a model. None holds the agent's key or an argument's value,
unless a reviewer or Talon's schema check has quoted that value.
"""

from .views import Operation


class NoEffect(Exception):
    """Raise this from a governed function when it is certain that nothing happened.

    The attempt is reported as failed, so the next call may run the function again.
    """


class TalonError(Exception):
    """The base of every error that a governed call gets from Talon."""


class Unavailable(TalonError):
    """Talon gave no usable answer. The function did not run, and calling again is safe."""


class Refused(TalonError):
    """Talon refused a request, and the function did not run. `code` is stable."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class OperationError(TalonError):
    """The operation's status gives this call no result."""

    explanation = "cannot go on"

    def __init__(self, operation: Operation) -> None:
        super().__init__(operation)
        self.operation = operation

    def __str__(self) -> str:
        return f"Operation {self.operation.id} {self.explanation}."


class ApprovalPending(OperationError):
    """The wait ended before people decided. The same call picks the operation up again."""

    explanation = "is waiting for approval, and has not been carried out"


class AttemptInProgress(OperationError):
    """The wait ended while an attempt was open. Its process may have crashed."""

    explanation = "has an attempt whose outcome is not reported yet"


class AlreadySucceeded(OperationError):
    """An earlier call had the effect. Talon does not keep what that call returned."""

    explanation = "has already been carried out, and was not repeated"


class AttemptFailed(OperationError):
    """The attempt had no effect. If the function raised `NoEffect`, that is the cause."""

    explanation = "failed without any effect, and may be tried again"


class OutcomeUnknown(OperationError):
    """The effect may have happened. If the function raised, that is this error's cause."""

    explanation = "may have had its effect, and an approver must reconcile it"


class Denied(OperationError):
    """Policy denies the operation, and no approval overrides that."""

    explanation = "is denied by policy"


class Cancelled(OperationError):
    """The operation is closed without its effect. Asking again takes a new id."""

    explanation = "was withdrawn, or its rules changed while it waited"


class ApprovalExpired(Cancelled):
    """The approval was not given and used in time."""

    explanation = "was not carried out, because its approval expired"


class ApprovalRejected(Cancelled):
    """A reviewer said no. `operation.reason` says why."""

    explanation = "was rejected by a reviewer"

    def __str__(self) -> str:
        if not self.operation.reason:
            return super().__str__()
        return f"{super().__str__()} Reason: {self.operation.reason}"


def error_for(operation: Operation) -> OperationError:
    """Returns the error that says why an operation cannot be claimed."""
    match operation.status, operation.approval_status:
        case "awaiting_approval", _:
            return ApprovalPending(operation)
        case "executing", _:
            return AttemptInProgress(operation)
        case "succeeded", _:
            return AlreadySucceeded(operation)
        case "unknown", _:
            return OutcomeUnknown(operation)
        case "denied", _:
            return Denied(operation)
        case "cancelled", "rejected":
            return ApprovalRejected(operation)
        case "cancelled", "expired":
            return ApprovalExpired(operation)
        case "cancelled", _:
            return Cancelled(operation)
        case _:
            return OperationError(operation)
