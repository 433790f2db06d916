"""Calls `regatta mcp` with the protocol's own Python client, and prints its tools and results as JSON.

The arguments are the calls, as a JSON list of [tool, arguments], and then a URL with a token, or a command.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent


def connect(first: str, *rest: str) -> Client:
    if first.startswith("http://"):
        web = httpx2.AsyncClient(headers={"Authorization": f"Bearer {rest[0]}"}, timeout=80)
        return Client(streamable_http_client(first, http_client=web))
    return Client(StdioServerParameters(command=first, args=list(rest), env=dict(os.environ)))


async def main() -> None:
    async with connect(*sys.argv[2:]) as client:
        results = []
        for name, arguments in json.loads(sys.argv[1]):
            result = await client.call_tool(name, arguments)
            text = "".join(it.text for it in result.content if isinstance(it, TextContent))
            results.append({"failed": result.is_error, "text": text, **(result.structured_content or {})})
        tools = sorted(tool.name for tool in (await client.list_tools()).tools)
    print(json.dumps({"tools": tools, "results": results}))


asyncio.run(main())
