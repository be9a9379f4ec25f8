"""A LangGraph agent that is interrupted while its refund awaits approval."""

import os
from collections.abc import Callable
from typing import Any

import payments
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt
from talon_actions import (
    ApprovalPending,
    AttemptInProgress,
    OperationError,
    Talon,
    current_attempt,
    derived_id,
    governed,
)

talon = Talon(os.environ["TALON_URL"], os.environ["AGENT_KEY"], client="langgraph")


def thread_of(call: Any) -> str:
    return str(call["runtime"].config["configurable"]["thread_id"])


@tool
@governed(
    talon,
    "refund",
    operation_id=lambda call: derived_id(thread_of(call), call["runtime"].tool_call_id),
    session=thread_of,
    context=["runtime"],
    wait_seconds=0,
)
def refund(order: str, eur: float, runtime: ToolRuntime) -> str:
    """Refund an order."""
    payments.refund(order, eur, current_attempt().idempotency_key)
    return f"Refunded {eur} EUR."


def hold(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any]) -> Any:
    """Interrupts the graph until Talon has an answer, and gives that to the model."""
    while True:
        try:
            return execute(request)
        except (ApprovalPending, AttemptInProgress) as waiting:
            interrupt({"approval": waiting.operation.approval_id})
        except OperationError as error:
            return ToolMessage(str(error), tool_call_id=request.tool_call["id"])


def build_graph(
    model: BaseChatModel, checkpointer: BaseCheckpointSaver[str]
) -> CompiledStateGraph[MessagesState]:
    model_with_tools = model.bind_tools([refund])

    def ask_model(state: MessagesState) -> dict[str, Any]:
        return {"messages": [model_with_tools.invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", ask_model)
    graph.add_node("tools", ToolNode([refund], wrap_tool_call=hold))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer)
