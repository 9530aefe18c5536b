"""The recall tool, and how it finds the history of the run that calls it."""

import asyncio
import json
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool, get_current_trace
from agents.run_config import CallModelData
from agents.tool_context import ToolContext

from ctxfold import Compactor
from ctxfold._adapter import recall_spec


@dataclass(frozen=True)
class _Turn:
    history: list[Any]
    agent: object
    context: object
    trace: object

    def has_made(self, call: ToolContext[Any]) -> bool:
        """A turn stays in the variable for runs that follow it in its task, or are nested in it.

        Their own turns replace it, unless they have no filter or resume at an approved call.
        """
        return (
            call.agent is self.agent
            and call.context is self.context
            and get_current_trace() is self.trace
            and getattr(call.run_config, "call_model_input_filter", None) is not None
            and not call.is_tool_approved(call.tool_name, call.tool_call_id)
        )


# The SDK gives a tool no history. But it starts a turn's tools from the task that called the
# filter, so they inherit this variable, and concurrent runs each have their own.
_turn: ContextVar[_Turn | None] = ContextVar("ctxfold_turn", default=None)


class Recall:
    def __init__(self, compactor: Compactor) -> None:
        self._compactor = compactor
        name, description, schema = recall_spec()
        # A strict schema would require every argument.
        self.tool = FunctionTool(
            name, description or "", schema, self._answer, strict_json_schema=False
        )

    def begin_turn(self, data: CallModelData[Any]) -> None:
        _turn.set(_Turn(list(data.model_data.input), data.agent, data.context, get_current_trace()))

    async def _answer(self, call: ToolContext[Any], arguments: str) -> str:
        turn = _turn.get()
        if turn is None or not turn.has_made(call):
            return "Error: the history of this run is not available to recall."
        # An exception would end the run, so the model is told instead.
        try:
            named = {**json.loads(arguments or "{}")}
            return await asyncio.to_thread(self._compactor.recall, turn.history, **named)
        except (ValueError, TypeError) as error:
            return f"Error: {error}"
