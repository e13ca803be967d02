"""Logs, metrics and traces. None of them holds a key, a link's signature, or a message's text."""
