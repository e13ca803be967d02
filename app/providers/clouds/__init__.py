"""Providers whose requests a vendor's SDK signs: Azure, Bedrock, Vertex, and Anthropic with a login."""
