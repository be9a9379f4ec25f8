"""The decorator that turns a function into a governed `external` action."""

import asyncio
import copy
import functools
import inspect
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

from .arguments import encode, with_types_of
from .call import Call
from .client import Talon, check_seconds
from .errors import NoEffect
from .ids import check_operation_id
from .views import Attempt, Claim

P = ParamSpec("P")
R = TypeVar("R")
FromParameters = Callable[[Mapping[str, Any]], str]

# A long poll would hold one of the event loop's few threads, so a coroutine asks this often.
ASYNC_POLL_SECONDS = 1.0
# Talon answers a long poll at once while it shuts down, and this keeps the loop from spinning.
SYNC_PAUSE_SECONDS = 0.05

running_attempt: ContextVar[Attempt] = ContextVar("talon_attempt")


def current_attempt() -> Attempt:
    """Returns the attempt that the calling governed function is making."""
    attempt = running_attempt.get(None)
    if attempt is None:
        raise RuntimeError("current_attempt() works only inside a governed function")
    return attempt


def governed(
    talon: Talon,
    action: str,
    *,
    operation_id: FromParameters,
    session: str | FromParameters | None = None,
    context: Collection[str] = (),
    wait_seconds: float = 3600,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Has a function, plain or async, run at most once for each operation id.

    A call establishes the operation, waits for its approval, claims it, runs the function
    with the claim's arguments and reports the outcome. It returns the function's result, or
    raises a `TalonError`. The function keeps its name, signature and docstring.

    Args:
        talon: The server and the agent.
        action: The name of an `external` action in the agent's catalog.
        operation_id: Gets the call's parameters by name, and returns the operation's id.
            It must return the same id after a crash, so it cannot use a clock or chance.
        session: The session's id, or a function like `operation_id` that returns it.
        context: Parameters that are passed through and never sent, such as `self` or a
            framework's context. Nobody reviews them, so they must not shape the effect.
        wait_seconds: How long to wait for an approval, or for another worker's attempt.
            With 0, the call raises `ApprovalPending` at once.
    """
    check_seconds("wait_seconds", wait_seconds)
    if not callable(operation_id):
        raise TypeError("`operation_id` is a function of the call's parameters")

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        check_function(function, signature, context)

        def prepare(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            parameters = bound.arguments
            sent = {
                name: parameters[name] for name in parameters if name not in context
            }
            request = Request(
                talon=talon,
                action=action,
                arguments_json=encode(sent),
                arguments=copy.deepcopy(sent),
                operation_id=operation_id(parameters),
                session=session(parameters) if callable(session) else session,
                wait_seconds=wait_seconds,
                bound=bound,
            )
            check_operation_id(request.operation_id)
            return request

        if inspect.iscoroutinefunction(function):

            @functools.wraps(function)
            async def async_wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
                return await run_async(function, prepare(args, kwargs))

            return cast(Callable[P, R], async_wrapper)

        @functools.wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
            return run(function, prepare(args, kwargs))

        return wrapper

    return decorate


def check_function(
    function: Callable[..., Any], signature: inspect.Signature, context: Collection[str]
) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator acts after it returns, so it cannot be governed")
    for parameter in signature.parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(
                f"a governed function names each parameter, unlike `{parameter}`"
            )
    if isinstance(context, str):
        raise TypeError("`context` is a list of names, and not one name")
    for name in context:
        if name not in signature.parameters:
            raise TypeError(f"`context` names `{name}`, which is not a parameter")


@dataclass(frozen=True)
class Request:
    """What one call asks for. Later changes to the caller's objects do not reach it."""

    talon: Talon
    action: str
    arguments_json: str
    arguments: dict[str, Any]
    operation_id: str
    session: str | None
    wait_seconds: float
    bound: inspect.BoundArguments

    def establish(self) -> Call:
        operation = self.talon.establish(
            self.operation_id, self.action, self.arguments_json, self.session
        )
        return Call(self.talon, operation, self.wait_seconds)

    def invoke(self, function: Callable[..., R], claim: Claim) -> R:
        """Calls the function with the claim's arguments, and the caller's context."""
        if claim.arguments.keys() != self.arguments.keys():
            raise NoEffect("the claim's arguments are not the function's parameters")
        self.bound.arguments.update(with_types_of(self.arguments, claim.arguments))
        return function(*self.bound.args, **self.bound.kwargs)


@contextmanager
def attempting(attempt: Attempt) -> Iterator[None]:
    token = running_attempt.set(attempt)
    try:
        yield
    finally:
        running_attempt.reset(token)


def run(function: Callable[..., R], request: Request) -> R:
    call = request.establish()
    while (claim := call.try_claim()) is None:
        time.sleep(SYNC_PAUSE_SECONDS)
        call.wait_for_change()
    try:
        with attempting(claim.attempt):
            result = request.invoke(function, claim)
        if inspect.isawaitable(result):
            raise TypeError(
                "the function returned an awaitable; declare it `async def`"
            )
    except Exception as error:
        raise call.report_error(claim.attempt, error) from error
    except BaseException:
        call.report_interruption(claim.attempt)
        raise
    call.report_success(claim.attempt)
    return result


async def run_async(function: Callable[..., Awaitable[R]], request: Request) -> R:
    call = await asyncio.to_thread(request.establish)
    while (claim := await asyncio.to_thread(call.try_claim)) is None:
        await asyncio.sleep(min(call.seconds_left(), ASYNC_POLL_SECONDS))
        await asyncio.to_thread(call.refresh)
    try:
        with attempting(claim.attempt):
            result = await request.invoke(function, claim)
    except Exception as error:
        raise await asyncio.to_thread(
            call.report_error, claim.attempt, error
        ) from error
    except BaseException:
        await asyncio.to_thread(call.report_interruption, claim.attempt)
        raise
    await asyncio.to_thread(call.report_success, claim.attempt)
    return result
