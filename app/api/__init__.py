"""HTTP: routes, access, streams, protocol adapters and the console."""
