"""An agent of the OpenAI Agents SDK whose refund waits for approval."""

import os
from dataclasses import dataclass

import payments
from agents import Agent, RunContextWrapper, function_tool
from talon_actions import Talon, TalonError, current_attempt, derived_id, governed

talon = Talon(os.environ["TALON_URL"], os.environ["AGENT_KEY"], client="openai-agents")


@dataclass
class Ticket:
    id: str


def explain(run: RunContextWrapper[Ticket], error: Exception) -> str:
    return str(error) if isinstance(error, TalonError) else "The tool failed."


@function_tool(failure_error_function=explain)
@governed(
    talon,
    "refund",
    operation_id=lambda call: derived_id(call["run"].context.id, call["order"]),
    session=lambda call: call["run"].context.id,
    context=["run"],
)
async def refund(run: RunContextWrapper[Ticket], order: str, eur: float) -> str:
    """Refund an order.

    Args:
        order: The order's number.
        eur: The amount in euros.
    """
    payments.refund(order, eur, current_attempt().idempotency_key)
    return f"Refunded {eur} EUR."


agent = Agent[Ticket](name="Support", tools=[refund])
