"""Context compaction for LLM agents: keep a conversation inside the model's window."""

from ctxfold import _native
from ctxfold._compactor import Compactor, recall_tool
from ctxfold._control import LoopControl, should_auto_compact
from ctxfold._llm import HttpModel, Llm
from ctxfold._native import Error, NoRoomError, SummaryError
from ctxfold._strategies import CompactionResult, LedgerCompaction, SimpleCompaction
from ctxfold._values import Format

__all__ = [
    "CompactionResult",
    "Compactor",
    "Error",
    "Format",
    "HttpModel",
    "LedgerCompaction",
    "Llm",
    "LoopControl",
    "NoRoomError",
    "SimpleCompaction",
    "SummaryError",
    "recall_tool",
    "should_auto_compact",
]
__version__: str = _native.VERSION
