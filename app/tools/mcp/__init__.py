"""The tools of MCP servers. The SDK is slow to import, so that waits for the first connection."""
