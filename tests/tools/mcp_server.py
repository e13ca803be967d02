"""A real MCP server: `python mcp_server.py FOLDER [PORT]`, over stdio unless it is given a port.

The folder is how a test watches and steers it:

    calls     gains a line for each call that arrives
    down      while it exists, the server exits at start-up
    extra     if it exists at start-up, `extra` is listed too, and `note` is marked destructive
    sse       if it exists at start-up, the server speaks the older HTTP transport, at the path in the file
    legacy    if it exists at start-up, the server speaks only the older protocol, which has sessions
"""

import asyncio
import base64
import os
import sys
from pathlib import Path

PAGE = 3
CURSORS = [None, "a", "", "b", "c"]  # an empty one is not the end
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def build(folder):
    from mcp import MCPError, types
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    extra, legacy = (folder / "extra").exists(), (folder / "legacy").exists()

    class Paged(MCPServer):
        async def _handle_list_tools(self, ctx, params):
            tools = (await super()._handle_list_tools(ctx, params)).tools
            start = CURSORS.index(params and params.cursor) * PAGE
            more = CURSORS[start // PAGE + 1] if start + PAGE < len(tools) else None
            return types.ListToolsResult(tools=tools[start : start + PAGE], next_cursor=more)

    async def watch(ctx, call_next):
        if legacy and ctx.method == "server/discover":
            return {"supportedVersions": ["2025-11-25"], "capabilities": {}}
        if ctx.method == "tools/call":
            with (folder / "calls").open("a") as calls:
                print(ctx.params["name"], file=calls)
        return await call_next(ctx)

    server = Paged("test", middleware=[watch], log_level="ERROR")

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int) -> dict[str, int]:
        """Add two numbers."""
        return {"sum": a + b}

    @server.tool(annotations=types.ToolAnnotations(destructive_hint=True) if extra else None)
    def note(text: str) -> str:
        """Take a note."""
        return f"noted: {text}"

    @server.tool(annotations=types.ToolAnnotations(destructive_hint=True))
    def erase() -> str:
        """Erase everything."""
        return "erased"

    @server.tool()
    def refuse() -> str:
        raise ToolError("out of stock")

    @server.tool()
    def reject() -> str:
        raise MCPError(types.INVALID_PARAMS, "no such shelf")

    @server.tool()
    async def count(to: int, ctx: Context) -> str:
        for step in range(1, to + 1):
            await ctx.report_progress(step, to, f"step {step}")
        return "counted"

    @server.tool()
    async def hang() -> str:
        await asyncio.Event().wait()

    @server.tool()
    def crash() -> str:
        """Exit in the middle of the call, the first time."""
        if not (folder / "crashed").exists():
            (folder / "crashed").touch()
            os._exit(1)
        return "survived"

    @server.tool(structured_output=False)
    def media(size: int = 4):
        blob = base64.b64encode(b"x" * size).decode()
        return [
            "Here you are.",
            types.ImageContent(data=PIXEL, mime_type="image/png"),
            types.AudioContent(data=blob, mime_type="audio/mpeg"),
            types.EmbeddedResource(resource=types.TextResourceContents(uri="file:///a/my%20notes.md", text="é")),
            types.EmbeddedResource(
                resource=types.BlobResourceContents(uri="db://x/report", blob=blob, mime_type="application/pdf")
            ),
            types.ResourceLink(name="more", uri="db://x/more"),
        ]

    @server.tool()
    def whoami(ctx: Context) -> dict[str, object]:
        headers = dict(getattr(ctx.request_context.request, "headers", {}))
        return {"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ), "headers": headers}

    @server.tool()
    def answer(result: dict) -> types.CallToolResult:
        """Give this result."""
        return types.CallToolResult.model_validate(result)

    if extra:
        server.add_tool(lambda: "new", name="extra")
    return server


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if (folder / "down").exists():
        sys.exit(1)
    if (folder / "sse").exists():
        build(folder).run("sse", host="127.0.0.1", port=int(sys.argv[2]), sse_path=(folder / "sse").read_text())
    elif sys.argv[2:]:
        build(folder).run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
    else:
        build(folder).run("stdio")
