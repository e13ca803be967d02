"""Agents: a loop of model calls and tool calls, with everything else as middleware around them."""
