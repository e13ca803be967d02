"""Every feature, through each interface, store and wire format."""
