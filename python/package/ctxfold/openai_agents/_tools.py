"""The tools of a request, which the SDK does not show to a filter."""

from typing import Any

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    RunContextWrapper,
    Tool,
    handoff,
)

from ctxfold._adapter import ToolSpec, warning_on_failure


async def definitions(agent: Agent[Any], context: object) -> list[dict[str, Any]]:
    """What takes room beside the instructions: tools, handoffs and the output's schema."""
    specs = [*map(_handoff_spec, agent.handoffs), _output_spec(agent)]
    tools = await _enabled_tools(agent, context)
    return [*map(_definition, tools), *(spec.definition() for spec in specs if spec)]


async def _enabled_tools(agent: Agent[Any], context: object) -> list[Tool]:
    with warning_on_failure("counted only the tools that are always enabled"):
        return await agent.get_all_tools(RunContextWrapper(context))
    return [tool for tool in agent.tools if getattr(tool, "is_enabled", True) is True]


def _definition(tool: Tool) -> dict[str, Any]:
    if not isinstance(tool, FunctionTool):
        return {"type": tool.name, "description": getattr(tool, "description", None)}
    spec = ToolSpec(tool.name, tool.description, tool.params_json_schema)
    return spec.definition() | ({"defer_loading": True} if tool.defer_loading else {})


def _handoff_spec(target: Agent[Any] | Handoff[Any, Any]) -> ToolSpec | None:
    tool = target if isinstance(target, Handoff) else handoff(target)
    spec = ToolSpec(tool.tool_name, tool.tool_description, tool.input_json_schema)
    return spec if tool.is_enabled else None


def _output_spec(agent: Agent[Any]) -> ToolSpec | None:
    output = agent.output_type
    if output is None or output is str:
        return None
    if not isinstance(output, AgentOutputSchemaBase):
        output = AgentOutputSchema(output, strict_json_schema=False)
    return None if output.is_plain_text() else ToolSpec("output", None, output.json_schema())
