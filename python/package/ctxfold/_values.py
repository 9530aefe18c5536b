"""Values on their way into the engine and out of it."""

import base64
import json
import sys
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Literal

from ctxfold._native import Outcome

Format = Literal["chat", "anthropic", "responses", "gemini"]
System = str | Iterable[object] | None
Tools = Iterable[object] | None


def plain(value: object) -> object:
    """What an SDK sends for a value that is not JSON itself, or None. The engine calls this."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, type):
        return None
    if not hasattr(value, "model_dump"):
        # Anthropic's decorated tools.
        return value.to_dict() if hasattr(value, "to_dict") else None
    excluded = getattr(value, "__api_exclude__", None)
    fields = value.model_dump(
        mode="json", by_alias=True, exclude_unset=True, exclude=excluded, warnings=False
    )
    # Anthropic's reply is a message with more fields, which a request may not have.
    if fields.get("role") == "assistant" and hasattr(value, "stop_sequence"):
        return {"role": "assistant", "content": getattr(value, "content", None)}
    return fields


def listed(name: str, values: Iterable[object]) -> list[object]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, not {type(values).__name__}")
    return list(values)


def fixed_part(system: System, tools: Tools) -> tuple[object, object]:
    """The system prompt and tools. The SDKs' marks for an omitted argument are false."""
    prompt = system if isinstance(system, str) else listed("system", system or ())
    return prompt or None, listed("tools", tools or ())


def check_count(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
    if not 0 <= value <= sys.maxsize:
        raise ValueError(f"{name} is {value}, but must be from 0 to {sys.maxsize}")


def messages_of(outcome: Outcome, given: list[object]) -> list[Any]:
    return [
        given[entry[0]] if entry[1] is None else json.loads(entry[1]) for entry in outcome.messages
    ]
