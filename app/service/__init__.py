"""Owns runs: start, queue, lease, recover, cancel, and the event feed."""
