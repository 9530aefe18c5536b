"""LangChain's messages as Chat messages, one for one, and back.

LangChain's own converter splits some messages and refuses others, and has no inverse.
"""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from ctxfold._native import Outcome

# The engine keeps unknown fields, so this one leads from a clipped message to its original.
ORIGIN = "ctxfold_origin"
# Blocks that repeat `tool_calls`, from which the integrations write them again.
CALLS = ("tool_use", "tool_call", "invalid_tool_call", "function_call")
# Reasoning in shapes that the engine does not read.
REASONING = ("reasoning", "reasoning_content")


def to_chat(messages: Sequence[BaseMessage]) -> list[object]:
    return [{**_fields(message), ORIGIN: index} for index, message in enumerate(messages)]


def from_chat(outcome: Outcome, originals: Sequence[AnyMessage]) -> list[AnyMessage]:
    return [
        _rebuilt(json.loads(text or ""), originals) if index is None else originals[index]
        for index, text in outcome.messages
    ]


def _fields(message: BaseMessage) -> dict[str, Any]:
    if isinstance(message, AIMessage):
        return _reply_fields(message)
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    role = "system" if isinstance(message, SystemMessage) else getattr(message, "role", None)
    is_known = role in ("system", "developer", "assistant")
    return {"role": role if is_known else "user", "content": message.content}


def _reply_fields(message: AIMessage) -> dict[str, Any]:
    calls: list[tuple[str | None, str | None, str | None]] = [
        (call["id"], call["name"], json.dumps(call["args"], ensure_ascii=False, default=str))
        for call in message.tool_calls
    ]
    calls += [(call["id"], call["name"], call["args"]) for call in message.invalid_tool_calls]
    fields: dict[str, Any] = {
        "role": "assistant",
        "content": message.content,
        "reasoning_content": message.additional_kwargs.get("reasoning_content"),
        "tool_calls": [
            {"id": id, "type": "function", "function": {"name": name or "", "arguments": arguments}}
            for id, name, arguments in calls
        ],
    }
    if isinstance(message.content, list):
        fields["content"] = [b for b in message.content if _kind(b) not in CALLS + REASONING]
    if _reasoning(message):
        fields["thinking_blocks"] = [
            {
                "type": "thinking",
                "thinking": block.get("reasoning"),
                "signature": block.get("extras", {}).get("signature"),
            }
            for block in message.content_blocks
            if block["type"] == "reasoning"
        ]
    return fields


def _rebuilt(fields: dict[str, Any], originals: Sequence[AnyMessage]) -> AnyMessage:
    content = fields["content"]
    if ORIGIN in fields:
        original = originals[int(fields[ORIGIN])]
        if isinstance(original, AIMessage):
            return original.model_copy(update=_reply_changes(fields, original))
        return original.model_copy(update={"content": content})
    if fields["role"] == "tool":
        return ToolMessage(content, tool_call_id=fields["tool_call_id"], status="error")
    return HumanMessage(content) if fields["role"] == "user" else SystemMessage(content)


def _reply_changes(fields: dict[str, Any], original: AIMessage) -> dict[str, Any]:
    arguments = {call["id"]: call["function"]["arguments"] for call in fields["tool_calls"]}
    # Some integrations keep the calls here too, unclipped.
    extras = {k: v for k, v in original.additional_kwargs.items() if k != "tool_calls"}
    if fields.get("reasoning_content") is not None:
        extras["reasoning_content"] = fields["reasoning_content"]
    content = fields["content"]
    return {
        "content": [*_reasoning(original), *content] if isinstance(content, list) else content,
        "additional_kwargs": extras,
        "tool_calls": [{**c, "args": json.loads(arguments[c["id"]])} for c in original.tool_calls],
        "invalid_tool_calls": [
            {**call, "args": arguments[call["id"]]} for call in original.invalid_tool_calls
        ],
    }


def _reasoning(message: AIMessage) -> list[object]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if _kind(block) in REASONING]


def _kind(block: object) -> object:
    return block.get("type") if isinstance(block, dict) else None
