"""What the adapters for agent frameworks have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ctxfold._compactor import recall_tool
from ctxfold._llm import log

# The providers' and frameworks' words for a reply that ended too soon.
_EARLY_STOPS = (
    "length",
    "max_tokens",
    "model_context_window_exceeded",
    "incomplete",
    "content_filter",
    "refusal",
    "safety",
    "error",
)


class ToolSpec(NamedTuple):
    name: str
    description: str | None
    schema: dict[str, Any]

    def definition(self) -> dict[str, Any]:
        """The tool as the engine counts it."""
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}


def recall_spec() -> ToolSpec:
    tool = recall_tool("anthropic")
    return ToolSpec(tool["name"], tool["description"], tool["input_schema"])


def reject_if_cut_off(stop_reason: object) -> None:
    if (stop := str(stop_reason).lower()) in _EARLY_STOPS:
        raise ValueError(f"the summary was cut off ({stop})")


@contextmanager
def warning_on_failure(consequence: str = "left a request as it was") -> Iterator[None]:
    """An exception would end the agent's run, although the provider may well take the request."""
    try:
        yield
    except Exception as error:
        log.warning("ctxfold %s: %s: %s", consequence, type(error).__name__, error)
