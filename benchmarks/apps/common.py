"""What every compared server is given."""

import os

MODEL = "gpt-4.1"
DATABASE_URL = os.environ["DATABASE_URL"]


async def add(a: int, b: int) -> str:
    """Add two numbers."""
    return f"{a + b}"
