"""A view as Pydantic AI's messages. What the engine left alone is the history's own object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import takewhile
from typing import Any

from pydantic_ai.messages import (
    LoadCapabilityReturnPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    ToolSearchReturnPart,
    UserContent,
    UserPromptPart,
)

from ctxfold.pydantic_ai._standing import in_force, is_passing, is_standing
from ctxfold.pydantic_ai._to_chat import FILE, Chat, Json

# Pydantic AI hashes the messages to tell whether a chain of responses still holds, so a part that
# we make must have the same time at every step.
_EPOCH = datetime.fromtimestamp(0, timezone.utc)


@dataclass(frozen=True)
class _Entry:
    message: Json
    index: int | None
    """That of the Chat message that it is, or is a shorter form of."""
    is_kept: bool


def from_chat(view: list[Json], chat: Chat) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    start, entries = 0, list[_Entry]()
    for entry in _traced(view, chat):
        if entry.message["role"] != "assistant":
            entries.append(entry)
            continue
        assert entry.index is not None
        position = chat.origins[entry.index].position
        reply = chat.history[position]
        assert isinstance(reply, ModelResponse)
        messages += _requests(entries, range(start, position), chat)
        messages.append(reply if entry.is_kept else _shortened(reply, entry.message))
        start, entries = position + 1, []
    return messages + _requests(entries, range(start, len(chat.history)), chat)


def _traced(view: list[Json], chat: Chat) -> list[_Entry]:
    """A view ends with the same replies as its history, so the two are matched from the end."""
    indexes = {id(message): index for index, message in enumerate(chat.messages)}
    replies = [index for index, origin in enumerate(chat.origins) if origin.part is None]
    entries, end = [], len(chat.messages)
    for message in reversed(view):
        index = kept = indexes.get(id(message))
        if message["role"] == "assistant":
            index = end = replies.pop()
            assert kept in (None, index)
        elif message["role"] == "tool" and kept is None:
            results = range(replies[-1] + 1, end)
            call = message["tool_call_id"]
            index = next((i for i in results if chat.messages[i].get("tool_call_id") == call), None)
        entries.append(_Entry(message, index, kept is not None))
    return entries[::-1]


def _requests(entries: list[_Entry], span: range, chat: Chat) -> list[ModelMessage]:
    """What to send for the messages in `span`, which ends at a kept reply or with the history."""
    originals = list(chat.history[span.start : span.stop])
    requests = _leading_requests(originals[::-1])[::-1]
    has_folded_steps = len(requests) < len(originals)
    parts = [part for request in requests for part in request.parts]
    standing = [part for part in parts if is_standing(part)]
    kept = sum(entry.is_kept for entry in entries)
    if not has_folded_steps and kept == len(entries) == len(parts) - len(standing):
        return originals

    if has_folded_steps:
        standing = [*in_force(originals), *filter(is_passing, standing)]
    # Only the system prompt parts that open a history are sent as the system prompt.
    first = _leading_requests(originals) if span.start == 0 else []
    opening = list(takewhile(is_standing, (part for request in first for part in request.parts)))
    later = [part for part in standing if not any(part is other for other in opening)]
    said = [_part(entry, span, chat) for entry in entries]
    request = requests[-1] if requests else ModelRequest([])
    return [replace(request, parts=[*opening, *said, *later])]


def _leading_requests(messages: Sequence[ModelMessage]) -> list[ModelRequest]:
    leading = takewhile(lambda message: isinstance(message, ModelRequest), messages)
    return [message for message in leading if isinstance(message, ModelRequest)]


def _part(entry: _Entry, span: range, chat: Chat) -> ModelRequestPart:
    original = None if entry.index is None else chat.origins[entry.index].part
    # Pydantic AI reads these results to tell which tools are loaded, so they must stay whole.
    has_loaded = isinstance(original, ToolSearchReturnPart | LoadCapabilityReturnPart)
    if original is not None and (entry.is_kept or has_loaded):
        return original
    content = _content(entry.message["content"], chat)
    if entry.message["role"] != "tool":
        return UserPromptPart(content, timestamp=_EPOCH)
    call, reply = entry.message["tool_call_id"], chat.history[span.start - 1]
    calls = (part for part in reply.parts if isinstance(part, ToolCallPart))
    name = next(part.tool_name for part in calls if part.tool_call_id == call)
    result: ToolReturnPart[Any, Any] = ToolReturnPart(name, content, call, timestamp=_EPOCH)
    if isinstance(original, ToolReturnPart):
        return replace(result, outcome=original.outcome)
    return replace(result, outcome="interrupted" if original is None else "retried")


def _content(content: str | list[Json], chat: Chat) -> str | list[UserContent]:
    if isinstance(content, str):
        return content
    # A fold may outlast a file, if the application removes old ones from the history.
    return [chat.files.get(b[FILE], "[file left out]") if FILE in b else b["text"] for b in content]


def _shortened(reply: ModelResponse, message: Json) -> ModelResponse:
    """The engine edits a reply's blocks in place, so they still match its parts one for one."""
    thoughts, calls = iter(message["thinking_blocks"]), iter(message["tool_calls"])
    blocks = iter(message["content"])
    parts: list[ModelResponsePart] = []
    for part in reply.parts:
        if isinstance(part, ThinkingPart):
            part = replace(part, content=next(thoughts)["thinking"])
        elif isinstance(part, ToolCallPart):
            arguments = next(calls)["function"]["arguments"]
            if arguments != part.args_as_json_str():
                part = ToolCallPart(part.tool_name, arguments, part.tool_call_id, id=part.id)
        elif (text := next(blocks).get("text")) is not None:
            part = _with_text(part, text)
        parts.append(part)
    return replace(reply, parts=parts)


def _with_text(part: ModelResponsePart, text: str) -> TextPart:
    if not isinstance(part, TextPart):
        return TextPart(text)
    # Citations point into the whole text.
    return part if text == part.content else replace(part, content=text, citations=None)
