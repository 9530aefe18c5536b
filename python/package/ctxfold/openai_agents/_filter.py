"""The filter that the SDK calls before each model call."""

import os
from typing import Any, final

from agents import FunctionTool, Model, RunHooks
from agents.run_config import CallModelData, ModelInputData

from ctxfold import Compactor, LedgerCompaction, LoopControl, SimpleCompaction
from ctxfold._adapter import warning_on_failure
from ctxfold.openai_agents._held_history import Withheld, continues_held_history
from ctxfold.openai_agents._recall import Recall
from ctxfold.openai_agents._summariser import Summariser
from ctxfold.openai_agents._tools import definitions
from ctxfold.openai_agents._usage import UsageHooks


@final
class CompactionFilter:
    """Keeps what the model is sent inside `window` tokens. Results and sessions keep every item.

    Pass it as a `RunConfig`'s `call_model_input_filter`. `model` writes the summaries; without it,
    or when it fails, the ledger alone is used. One filter serves any number of runs at once.
    """

    recall_tool: FunctionTool
    """For an agent's `tools`. It searches and reads what was compacted in the run that calls it."""
    hooks: RunHooks[Any]
    """For a run's `hooks`. They tell the filter the provider's token counts."""

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        window: int,
        strategy: LedgerCompaction | SimpleCompaction | None = None,
        control: LoopControl | None = None,
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(model, Model | str | None):
            raise TypeError(f"model must be a Model or its name, not {type(model).__name__}")
        llm = None if model is None else Summariser(model)
        self._compactor = Compactor(
            window, llm=llm, strategy=strategy, control=control, format="responses", store=store
        )
        self._recall = Recall(self._compactor)
        self._usage = UsageHooks()
        self._withheld = Withheld()
        self.recall_tool, self.hooks = self._recall.tool, self._usage

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        self._recall.begin_turn(data)
        with warning_on_failure():
            return ModelInputData(await self._input(data), data.model_data.instructions)
        return data.model_data

    async def _input(self, data: CallModelData[Any]) -> list[Any]:
        items: list[Any] = data.model_data.input
        if continues_held_history(items):
            return self._withheld.removed_from(items)
        view = await self._compactor.view_async(
            items,
            system=data.model_data.instructions,
            tools=await definitions(data.agent, data.context),
            usage=self._usage.of_newest_reply(items),
        )
        self._withheld.note(items, view)
        return view
