"""When to compact."""

from dataclasses import dataclass

from ctxfold import _native
from ctxfold._values import check_count


@dataclass(frozen=True, kw_only=True)
class LoopControl:
    """The thresholds. Compaction starts at whichever is reached first."""

    compaction_trigger_ratio: float = 0.85
    """A share of the window, above 0 and at most 1."""
    reserved_context_size: int | None = None
    """Tokens kept free for the reply."""

    fold_at: int | None = None
    """A size in tokens at which to fold whatever the window, to save money. It is no limit."""
    cache_timing: bool = True
    """Whether folds for `fold_at` come early once the prompt cache has expired, and late if not."""

    def __post_init__(self) -> None:
        for name in ("reserved_context_size", "fold_at"):
            if (count := getattr(self, name)) is not None:
                check_count(name, count)
        _native.Engine("ledger", None, None, None, self, None)


def should_auto_compact(
    token_count: int, max_context_size: int, *, trigger_ratio: float, reserved_context_size: int
) -> bool:
    """Whether a context has reached `trigger_ratio` of the window, or leaves only the reserve."""
    check_count("token_count", token_count)
    check_count("max_context_size", max_context_size)
    check_count("reserved_context_size", reserved_context_size)
    LoopControl(compaction_trigger_ratio=trigger_ratio)
    return _native.should_auto_compact(
        token_count, max_context_size, trigger_ratio, reserved_context_size
    )
