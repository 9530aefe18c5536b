"""The capability, which Pydantic AI calls before each model request."""

import copy
import os
from dataclasses import replace
from typing import Any, final

from pydantic_ai import FunctionToolset, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelRequest
from pydantic_ai.models import Model, ModelRequestContext, infer_model

from ctxfold import Compactor, LedgerCompaction, LoopControl, SimpleCompaction
from ctxfold._adapter import recall_spec, reject_if_cut_off, warning_on_failure
from ctxfold.pydantic_ai import _request
from ctxfold.pydantic_ai._from_chat import from_chat
from ctxfold.pydantic_ai._to_chat import Chat


@final
class CompactionCapability(AbstractCapability[Any]):
    """Keeps what the model is sent inside `window` tokens. The run's history keeps every message.

    `model` writes the summaries; without it, or when it fails, the ledger alone is used. With
    `recall`, the agent gets a tool that searches and reads what was compacted.
    """

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        window: int,
        strategy: LedgerCompaction | SimpleCompaction | None = None,
        control: LoopControl | None = None,
        recall: bool = False,
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(model, Model | str | None):
            raise TypeError(f"model must be a Model or its name, not {type(model).__name__}")
        llm = None if model is None else _Summariser(infer_model(model))
        self._compactor = Compactor(
            window, llm=llm, strategy=strategy, control=control, format="chat", store=store
        )
        self._has_recall = recall
        # The messages of this run's latest request. Other capabilities may have edited them, so
        # recall reads these, in which the fold's numbers hold.
        self._history: list[ModelMessage] = []

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Last, so that it counts what the others add."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "CompactionCapability":
        own = copy.copy(self)
        own._history = []
        return own

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not self._has_recall:
            return None
        tool = Tool.from_schema(self._recall, *recall_spec(), takes_ctx=True, strict=False)
        return FunctionToolset([tool], id="ctxfold")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """What this hook returns is only sent. That of `process_history` replaces the history."""
        self._history[:] = history = list(request_context.messages)
        with warning_on_failure():
            if not _request.is_held_by_provider(request_context):
                chat, parameters = Chat(history), request_context.model_request_parameters
                view = await self._compactor.view_async(
                    chat.messages,
                    system=_request.system_prompt(parameters, history),
                    tools=_request.tools(parameters, history),
                    usage=_request.reported_size(history),
                )
                return replace(request_context, messages=from_chat(view, chat))
        return request_context

    def _recall(self, ctx: RunContext[Any], /, **arguments: Any) -> str:  # noqa: ANN401
        return self._compactor.recall(Chat(self._history or ctx.messages).messages, **arguments)


class _Summariser:
    def __init__(self, model: Model) -> None:
        self.__name__, self._model = model.model_name, model

    async def __call__(self, prompt: str) -> str | None:
        reply = await model_request(self._model, [ModelRequest.user_text_prompt(prompt)])
        reject_if_cut_off(reply.finish_reason)
        return reply.text
