"""Workflows: plain Python functions whose steps and waits are stored, so that they can run for days."""
