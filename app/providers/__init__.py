"""Models: one file a wire format."""
