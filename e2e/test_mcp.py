"""The official MCP Python SDK lists and calls `recall`."""

import asyncio
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import CallToolResult, TextContent

EXAMPLE = Path(__file__).parent.parent / "examples" / "session.json"


def text_of(result: CallToolResult) -> str:
    [block] = result.content
    assert isinstance(block, TextContent)
    return block.text


async def list_and_call(server: StdioServerParameters) -> None:
    async with Client(server) as client:
        [tool] = (await client.list_tools()).tools
        assert tool.name == "recall"
        assert tool.annotations
        assert tool.annotations.read_only_hint
        assert tool.meta == {"anthropic/alwaysLoad": True}
        assert set(tool.input_schema["properties"]) == {"query", "message", "page", "handle"}

        found = await client.call_tool("recall", {"query": "NameError"})
        assert not found.is_error
        assert "NameError" in text_of(found)
        assert "billing run crashed" in text_of(await client.call_tool("recall", {"message": 1}))

        refused = await client.call_tool("recall", {"handle": str(EXAMPLE), "message": 1})
        assert refused.is_error
        assert "no fold" in text_of(refused)


def test_the_sdk_lists_and_calls_recall(ctxfold: Path, tmp_path: Path) -> None:
    args = ["mcp", str(EXAMPLE), "--store", str(tmp_path / "store.db")]
    server = StdioServerParameters(command=str(ctxfold), args=args)
    asyncio.run(asyncio.wait_for(list_and_call(server), timeout=60))
