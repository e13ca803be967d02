"""The same runtime without HTTP."""
