"""Compacting a list of messages once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, final

from ctxfold._control import LoopControl
from ctxfold._llm import Llm, run, run_async, summariser
from ctxfold._native import Engine, Outcome
from ctxfold._values import Format, System, Tools, check_count, fixed_part, listed, messages_of


@dataclass(frozen=True, kw_only=True)
class CompactionResult:
    """What a compaction came to."""

    messages: list[Any] = field(repr=False)
    """What to send from now on, as dicts, system messages included."""
    compacted: bool
    """If not, the receipt says why."""
    estimated_tokens: int
    """The size of a request with `messages`."""
    usage: dict[str, int] | None
    """The `input_tokens` and `output_tokens` of the summary, if an `HttpModel` reported them."""
    receipt: str
    """An account for people and logs."""


@dataclass(frozen=True)
class Strategy:
    _name: ClassVar[str]
    max_preserved_messages: int | None
    excerpts: bool | None = field(default=None, kw_only=True)
    """Whether folded passages are shown beside the user's messages. The ledger's default is yes."""

    def __post_init__(self) -> None:
        if not isinstance(self.excerpts, bool | None):
            raise TypeError("excerpts must be True or False")
        if self.max_preserved_messages is not None:
            check_count("max_preserved_messages", self.max_preserved_messages)

    async def compact(
        self,
        messages: Iterable[object],
        llm: Llm = None,
        *,
        window: int | None = None,
        control: LoopControl | None = None,
        system: System = None,
        tools: Tools = None,
        focus: str | None = None,
        format: Format | None = None,
    ) -> CompactionResult:
        """Compacts now, whatever the trigger. `focus` tells `llm` what matters most."""
        given, engine = listed("messages", messages), self._engine(window, control, format)
        job = engine.compact(given, *fixed_part(system, tools), focus, summariser(llm))
        return _result(await run_async(job, llm), given)

    def compact_sync(
        self,
        messages: Iterable[object],
        llm: Llm = None,
        *,
        window: int | None = None,
        control: LoopControl | None = None,
        system: System = None,
        tools: Tools = None,
        focus: str | None = None,
        format: Format | None = None,
    ) -> CompactionResult:
        """`compact`, blocking."""
        given, engine = listed("messages", messages), self._engine(window, control, format)
        job = engine.compact(given, *fixed_part(system, tools), focus, summariser(llm))
        return _result(run(job, llm), given)

    def _engine(
        self, window: int | None, control: LoopControl | None, format: Format | None
    ) -> Engine:
        if window is not None:
            check_count("window", window)
        if not isinstance(control := control or LoopControl(), LoopControl):
            raise TypeError(f"control must be a LoopControl, not {type(control).__name__}")
        keep = self.max_preserved_messages
        return Engine(self._name, keep, self.excerpts, window, control, format)


@final
@dataclass(frozen=True)
class LedgerCompaction(Strategy):
    """Replaces older messages with the user's own words and a ledger of exact facts.

    It clips what is too large to keep, adds a summary if it gets one, and is complete without.
    """

    _name = "ledger"
    max_preserved_messages: int | None = None
    """How many of the last user or assistant messages to keep. Unset, a share of the window."""


@final
@dataclass(frozen=True)
class SimpleCompaction(Strategy):
    """Replaces all but the last few messages with a model's summary and the opening request."""

    _name = "simple"
    max_preserved_messages: int = 2
    """How many of the last user or assistant messages to keep, with their tool results."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_preserved_messages", self.max_preserved_messages)


def _result(outcome: Outcome, given: list[object]) -> CompactionResult:
    usage = outcome.usage
    return CompactionResult(
        messages=messages_of(outcome, given),
        compacted=outcome.compacted,
        estimated_tokens=outcome.tokens,
        usage={"input_tokens": usage[0], "output_tokens": usage[1]} if usage else None,
        receipt=outcome.receipt,
    )
