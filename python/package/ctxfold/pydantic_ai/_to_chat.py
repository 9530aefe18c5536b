"""Pydantic AI's messages as Chat messages: one for a response, and one per part of a request."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    CapabilityPart,
    FilePart,
    ModelMessage,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    MultiModalContent,
    NativeToolCallPart,
    NativeToolReturnPart,
    RetryFeedbackPart,
    RetryPromptPart,
    SpeechPart,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UploadedFile,
    UserContent,
    UserPromptPart,
)

from ctxfold.pydantic_ai._standing import is_standing

Json = dict[str, Any]
# The engine keeps unknown fields, so this one leads from a block to the file that it stands for.
FILE = "ctxfold_file"


class Origin(NamedTuple):
    position: int
    """That of its message in the history."""
    part: ModelRequestPart | None
    """None for a response."""


class Chat:
    """A history as the engine reads it, with the way back. It leaves out the standing parts."""

    def __init__(self, history: Sequence[ModelMessage]) -> None:
        self.history = history
        self.messages: list[Json] = []
        self.origins: list[Origin] = []
        self.files: dict[str, UserContent] = {}
        for position, message in enumerate(history):
            if isinstance(message, ModelResponse):
                self.messages.append(self._reply(message))
                self.origins.append(Origin(position, None))
                continue
            # Results must follow their calls directly, and Pydantic AI sends them so too.
            for part in sorted(message.parts, key=lambda part: not _is_result(part)):
                if not is_standing(part):
                    self.messages.append(self._message(part))
                    self.origins.append(Origin(position, part))

    def _message(self, part: ModelRequestPart) -> Json:
        if isinstance(part, ToolReturnPart):
            content = self._content([part.model_response_str(), *part.files])
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": content}
        if isinstance(part, RetryPromptPart) and part.tool_name:
            content = part.model_response()
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": content}
        return {"role": "user", "content": self._content(_said(part))}

    def _content(self, items: Sequence[UserContent]) -> str | list[Json]:
        blocks = [self._block(item) for item in items if not isinstance(item, CachePoint)]
        return blocks[0]["text"] if [block["type"] for block in blocks] == ["text"] else blocks

    def _block(self, item: UserContent) -> Json:
        if isinstance(item, str | TextContent):
            return {"type": "text", "text": item if isinstance(item, str) else item.content}
        assert not isinstance(item, CachePoint)
        block = _file_block(item)
        self.files[block[FILE]] = item
        return block

    def _reply(self, reply: ModelResponse) -> Json:
        calls = [part for part in reply.parts if isinstance(part, ToolCallPart)]
        thoughts = [part for part in reply.parts if isinstance(part, ThinkingPart)]
        return {
            "role": "assistant",
            "thinking_blocks": [_thinking_block(part) for part in thoughts],
            "content": [_reply_block(part) for part in reply.parts if _is_content(part)],
            "tool_calls": [
                {
                    "id": call.tool_call_id,
                    "type": "function",
                    "function": {"name": call.tool_name, "arguments": call.args_as_json_str()},
                }
                for call in calls
            ],
        }


def _is_result(part: ModelRequestPart) -> bool:
    return isinstance(part, ToolReturnPart | RetryPromptPart) and part.tool_name is not None


def _is_content(part: ModelResponsePart) -> bool:
    return not isinstance(part, ThinkingPart | ToolCallPart)


def _said(part: ModelRequestPart) -> Sequence[UserContent]:
    if isinstance(part, UserPromptPart):
        return [part.content] if isinstance(part.content, str) else part.content
    if isinstance(part, SpeechPart):
        return [part.transcript or ""]
    # The tag tells the engine that these are not the user's own words.
    assert isinstance(part, CapabilityPart | RetryPromptPart | RetryFeedbackPart)
    content = part.model_content() if isinstance(part, CapabilityPart) else part.model_response()
    items = [content] if isinstance(content, str | TextContent) else content
    return [_tagged(item) if isinstance(item, str | TextContent) else item for item in items]


def _tagged(text: str | TextContent) -> str:
    words = text if isinstance(text, str) else text.content
    return f"<system-reminder>\n{words}\n</system-reminder>"


def _file_block(file: MultiModalContent) -> Json:
    if isinstance(file, BinaryContent):
        kind = _block_type(file.media_type.partition("/")[0])
        block = {"type": kind, FILE: hashlib.sha256(file.data).hexdigest()}
        # The engine estimates all but an image by its size.
        return block if kind == "image" else block | {"data": file.base64}
    kind = _block_type(file.kind.removesuffix("-url"))
    return {"type": kind, FILE: file.file_id if isinstance(file, UploadedFile) else file.url}


def _block_type(kind: str) -> str:
    return kind if kind in ("image", "audio", "video") else "file"


def _thinking_block(part: ThinkingPart) -> Json:
    # A signature ties thinking to the messages before it. The field also holds the encrypted
    # reasoning of a Responses item, which has no such tie.
    is_encrypted = (part.id or "").startswith("rs_")
    signature = None if is_encrypted else part.signature
    return {"type": "thinking", "thinking": part.content, "signature": signature}


def _reply_block(part: ModelResponsePart) -> Json:
    """The engine counts a block of a type that it does not know, and never changes it."""
    if isinstance(part, TextPart):
        return {"type": "text", "text": part.content}
    if isinstance(part, SpeechPart):
        return {"type": "text", "text": part.transcript or ""}
    if isinstance(part, FilePart):
        return _file_block(part.content)
    if isinstance(part, NativeToolCallPart):
        return {"type": part.part_kind, "name": part.tool_name, "input": part.args_as_json_str()}
    if isinstance(part, NativeToolReturnPart):
        return {"type": part.part_kind, "name": part.tool_name, "output": part.model_response_str()}
    return {"type": part.part_kind}
