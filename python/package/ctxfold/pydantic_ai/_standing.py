"""The parts that stay in force after they are folded, and that no text can stand for.

They are system prompts, and the records from which Pydantic AI works out each request's
instructions, state, settings and loaded tools. The engine only counts them.
"""

from collections.abc import Hashable, Iterator, Sequence

from pydantic_ai.messages import (
    CapabilityLoadDeltaPart,
    CapabilityPart,
    CompactionPart,
    DataCapabilityPart,
    InstructionBaselinePart,
    InstructionDeltaPart,
    LoadCapabilityCallPart,
    LoadCapabilityReturnPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    NativeToolSearchReturnPart,
    RetryFeedbackPart,
    RetryPromptPart,
    SpeechPart,
    StatePart,
    SystemPromptPart,
    TextContent,
    ToolAvailabilityDeltaPart,
    ToolReturnPart,
    ToolSearchReturnPart,
    UserPromptPart,
)


def is_standing(part: ModelRequestPart) -> bool:
    """Kinds of part that we do not know count as standing, so that they are never dropped."""
    if isinstance(part, DataCapabilityPart):
        return part.compaction_survival is not None
    said = UserPromptPart | SpeechPart | ToolReturnPart | RetryPromptPart | RetryFeedbackPart
    return not isinstance(part, said)


def is_passing(part: ModelRequestPart) -> bool:
    """Whether it holds only until its request is answered."""
    return isinstance(part, SystemPromptPart | CapabilityPart) and part.scope == "request"


def in_force(messages: Sequence[ModelMessage]) -> list[ModelRequestPart]:
    """The parts that have the same effect as `messages`, in order, without those since replaced."""
    newest: dict[Hashable, ModelRequestPart] = {}
    for position, part in enumerate(_effects(messages)):
        subject = _subject(part) or position
        newest.pop(subject, None)
        newest[subject] = part
    return list(newest.values())


def text_of(part: ModelRequestPart) -> str | None:
    if isinstance(part, SystemPromptPart | InstructionDeltaPart | CompactionPart | UserPromptPart):
        return None if part.content is None else str(part.content)
    if not isinstance(part, CapabilityPart):
        return None
    content = part.model_content()
    items = [content] if isinstance(content, str | TextContent) else content
    texts = (item.content if isinstance(item, TextContent) else item for item in items)
    return "\n".join(text for text in texts if isinstance(text, str))


def _effects(messages: Sequence[ModelMessage]) -> Iterator[ModelRequestPart]:
    """A call that loaded something becomes the record that a load from code would leave."""
    loads: dict[str, str] = {}
    for message in messages:
        for part in message.parts:
            if isinstance(part, LoadCapabilityCallPart) and part.capability_id:
                loads[part.tool_call_id] = part.capability_id
            elif isinstance(part, LoadCapabilityReturnPart) and part.tool_call_id in loads:
                yield CapabilityLoadDeltaPart(loaded=[loads[part.tool_call_id]])
                if part.instructions:
                    yield UserPromptPart(part.instructions, timestamp=part.timestamp)
            elif isinstance(part, ToolSearchReturnPart | NativeToolSearchReturnPart):
                names = [tool["name"] for tool in part.discovered_tools]
                yield from [ToolAvailabilityDeltaPart(tools_added=names)] if names else []
        if isinstance(message, ModelRequest):
            yield from (p for p in message.parts if is_standing(p) and not is_passing(p))


def _subject(part: ModelRequestPart) -> Hashable:
    """What a part states, if a later statement of the same replaces it."""
    if isinstance(part, SystemPromptPart):
        return "system prompt", part.context_id or part.content
    if isinstance(part, InstructionBaselinePart):
        return "instructions"
    if isinstance(part, InstructionDeltaPart):
        return "instruction", str(part.id)
    if isinstance(part, StatePart):
        return "state", part.key
    if isinstance(part, CapabilityPart):
        if (survival := part.compaction_survival) is None:
            return part.kind, text_of(part)
        # A part of a kind that this process has not imported lacks the fields, and is kept.
        return part.kind, repr([getattr(part, n, part.record_id) for n in survival.keep_latest_by])
    return None
