"""The step loop. It knows no SQL and no HTTP."""
