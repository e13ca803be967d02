"""Runs any program durably: claims, leases, the journal, the writer and the feed. It knows no model."""
