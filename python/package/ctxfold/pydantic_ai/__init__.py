"""A capability for Pydantic AI's agents, in place of a history processor."""

try:
    import pydantic_ai  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ctxfold.pydantic_ai needs Pydantic AI: install ctxfold[pydantic-ai]", name=error.name
    ) from error

from ctxfold.pydantic_ai._capability import CompactionCapability

__all__ = ["CompactionCapability"]
