"""Treadle: a self-hosted agent service."""
