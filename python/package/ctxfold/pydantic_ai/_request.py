"""What the engine is told of a request, beside its conversation."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai.messages import (
    CompactionPart,
    ModelMessage,
    ModelResponse,
    NativeToolCallPart,
    ToolAvailabilityDeltaPart,
)
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters

from ctxfold._adapter import ToolSpec
from ctxfold.pydantic_ai._standing import in_force, text_of


def is_held_by_provider(request: ModelRequestContext) -> bool:
    """Whether the model reads a history other than these messages, which a fold cannot change."""
    settings: Mapping[str, object] = request.model_settings or {}
    # With "auto", Pydantic AI starts a new chain of responses once the messages have changed.
    chains = [settings.get(f"{provider}_previous_response_id") for provider in ("openai", "xai")]
    replies = (message for message in request.messages if isinstance(message, ModelResponse))
    return (
        settings.get("openai_conversation_id") is not None
        or any(chain not in (None, "auto") for chain in chains)
        or any(isinstance(part, CompactionPart) for reply in replies for part in reply.parts)
    )


def system_prompt(parameters: ModelRequestParameters, history: Sequence[ModelMessage]) -> str:
    """All the text that no fold can remove."""
    texts = [part.content for part in parameters.instruction_parts or ()]
    return "\n\n".join(filter(None, [*texts, *map(text_of, in_force(history))]))


def tools(
    parameters: ModelRequestParameters, history: Sequence[ModelMessage]
) -> list[dict[str, Any]]:
    """The tools that the model can see, and the output's schema."""
    changes = (part for part in in_force(history) if isinstance(part, ToolAvailabilityDeltaPart))
    loaded = {name for change in changes for name in change.tools_added}
    specs = [
        ToolSpec(tool.name, tool.description, tool.parameters_json_schema)
        for tool in [*parameters.function_tools, *parameters.output_tools]
        if not tool.defer_loading or tool.name in loaded
    ]
    # If the mode is not yet chosen, the same schema is there both as a tool and as an object.
    if (output := parameters.output_object) and not parameters.output_tools:
        specs.append(ToolSpec("output", output.description, output.json_schema))
    return [spec.definition() for spec in specs]


def reported_size(history: Sequence[ModelMessage]) -> int | None:
    """The size of the prompt that the newest reply answered."""
    reply = next((m for m in reversed(history) if isinstance(m, ModelResponse)), None)
    # A native tool makes the provider read the prompt again, and the count is the sum.
    if reply is None or any(isinstance(part, NativeToolCallPart) for part in reply.parts):
        return None
    return reply.usage.input_tokens or None
