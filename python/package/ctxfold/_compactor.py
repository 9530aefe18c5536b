"""Compaction for a loop that keeps its own history."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, final

from ctxfold import _native
from ctxfold._control import LoopControl
from ctxfold._llm import Llm, run, run_async, summariser
from ctxfold._strategies import LedgerCompaction, SimpleCompaction, Strategy
from ctxfold._values import Format, System, Tools, check_count, fixed_part, listed, messages_of


@final
class Compactor:
    """Gives what to send for a history, so that the request fits a window of this many tokens.

    One compactor serves any number of conversations, threads and tasks. `llm` writes summaries;
    without it, or when it fails, the ledger alone stands for the older messages. `store` is the
    path of a SQLite file, in which folds and their summaries outlast the process.
    """

    def __init__(
        self,
        window: int,
        *,
        llm: Llm = None,
        strategy: LedgerCompaction | SimpleCompaction | None = None,
        control: LoopControl | None = None,
        format: Format | None = None,
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        check_count("window", window)
        if not isinstance(strategy := strategy or LedgerCompaction(), Strategy):
            raise TypeError("strategy must be a LedgerCompaction() or a SimpleCompaction()")
        if isinstance(strategy, SimpleCompaction) and llm is None:
            raise ValueError("the simple strategy needs a model to write its summary")
        self._llm, self._summariser = llm, summariser(llm)
        self._engine = strategy._engine(window, control, format)
        self._store = None if store is None else str(Path(store).expanduser().resolve())
        if self._store:
            _native.check_store(self._store)

    def view(
        self,
        history: Iterable[object],
        *,
        system: System = None,
        tools: Tools = None,
        usage: object = None,
    ) -> list[Any]:
        """The messages to send, as dicts. `history` is the whole conversation, and is not changed.

        `system` is a prompt that you send apart from the messages. It and `tools` are only counted.
        `usage` is what came with the latest reply in `history`.
        """
        given = listed("history", history)
        return messages_of(run(self._job(given, system, tools, usage), self._llm), given)

    async def view_async(
        self,
        history: Iterable[object],
        *,
        system: System = None,
        tools: Tools = None,
        usage: object = None,
    ) -> list[Any]:
        """`view`, without blocking the event loop."""
        given = listed("history", history)
        job = self._job(given, system, tools, usage)
        return messages_of(await run_async(job, self._llm), given)

    def recall(
        self,
        history: Iterable[object],
        /,
        query: str | None = None,
        *,
        message: int | None = None,
        page: int | None = None,
        **ignored: object,
    ) -> str:
        """A page of the matches for `query`, or of the message with this number.

        It takes a model's arguments to `recall_tool` as they are, and answers bad ones with text.
        """
        arguments = {"query": query, "message": message, "page": page}
        return self._engine.recall(listed("history", history), arguments)

    def _job(self, given: list[object], system: System, tools: Tools, usage: object) -> _native.Job:
        return self._engine.view(
            given, *fixed_part(system, tools), usage, self._summariser, self._store
        )


def recall_tool(format: Format) -> Any:  # noqa: ANN401 - each SDK has its own type for a tool
    """The definition, as a dict, of the tool whose calls `Compactor.recall` answers."""
    return json.loads(_native.recall_tool(format))
