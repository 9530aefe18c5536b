"""A middleware for LangChain's `create_agent`, in place of `SummarizationMiddleware`."""

import os
from collections.abc import Awaitable, Callable
from typing import Any, final

try:
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ctxfold.langchain needs LangChain: install ctxfold[langchain]", name=error.name
    ) from error
from langchain.chat_models import BaseChatModel, init_chat_model
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM

from ctxfold import Compactor, LedgerCompaction, LoopControl, SimpleCompaction, _llm
from ctxfold._adapter import recall_spec, reject_if_cut_off
from ctxfold._langchain_messages import from_chat, to_chat
from ctxfold._native import Job

__all__ = ["CompactionMiddleware"]

# Where the integrations say why a reply ended.
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")


@final
class CompactionMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Keeps what the model is sent inside `window` tokens. The graph's state keeps every message.

    `model` writes the summaries; without it, or when it fails, the ledger alone is used. With
    `recall`, the agent gets a tool that searches and reads what was compacted.
    """

    def __init__(
        self,
        model: BaseChatModel | str | None = None,
        *,
        window: int,
        strategy: LedgerCompaction | SimpleCompaction | None = None,
        control: LoopControl | None = None,
        recall: bool = False,
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(model, BaseChatModel | str | None):
            raise TypeError(f"model must be a chat model or its name, not {type(model).__name__}")
        chat_model = init_chat_model(model) if isinstance(model, str) else model
        self._llm = None if chat_model is None else _Summariser(chat_model)
        self._compactor = Compactor(
            window, llm=self._llm, strategy=strategy, control=control, format="chat", store=store
        )
        self.tools = [_recall_tool(self._compactor)] if recall else []

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        outcome = _llm.run(self._job(request), self._llm)
        return handler(request.override(messages=from_chat(outcome, request.messages)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        llm = None if self._llm is None else self._llm.call_async
        outcome = await _llm.run_async(self._job(request), llm)
        return await handler(request.override(messages=from_chat(outcome, request.messages)))

    def _job(self, request: ModelRequest[Any]) -> Job:
        system = request.system_message.content if request.system_message else None
        tools = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in request.tools]
        replies = (m for m in reversed(request.messages) if isinstance(m, AIMessage))
        usage = next((reply.usage_metadata for reply in replies), None)
        return self._compactor._job(to_chat(request.messages), system, tools, usage or None)


class _Summariser:
    def __init__(self, model: BaseChatModel) -> None:
        self.__name__ = model.get_name()
        # The tag keeps a summary out of the agent's stream of messages.
        config = RunnableConfig(tags=[TAG_NOSTREAM], metadata={"lc_source": "summarization"})
        self._model, self._config = model, config

    def __call__(self, prompt: str) -> str:
        return _whole_text(self._model.invoke(prompt, self._config))

    async def call_async(self, prompt: str) -> str:
        return _whole_text(await self._model.ainvoke(prompt, self._config))


def _whole_text(reply: AIMessage) -> str:
    for key in _STOP_KEYS:
        reject_if_cut_off(reply.response_metadata.get(key))
    return str(reply.text)


def _recall_tool(compactor: Compactor) -> BaseTool:
    def recall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:  # noqa: ANN401
        return compactor.recall(to_chat(runtime.state["messages"]), **arguments)

    name, description, schema = recall_spec()
    return StructuredTool.from_function(
        recall, name=name, description=description, args_schema=schema
    )
