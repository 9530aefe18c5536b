"""A model input filter for the OpenAI Agents SDK."""

try:
    import agents  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ctxfold.openai_agents needs the OpenAI Agents SDK: install ctxfold[openai-agents]",
        name=error.name,
    ) from error

from ctxfold.openai_agents._filter import CompactionFilter

__all__ = ["CompactionFilter"]
