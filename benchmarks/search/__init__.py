"""The quality, speed and cost of search."""
