"""OpenAI's API, with an agent's name as the model.

Both of its formats are read into an `ask`. `history` finds where that goes on from, `answering` starts or continues a
run there, and a `retelling` turns the run's events back into the format.
"""

from .errors import OpenAIErrors
from .routes import router

__all__ = ["OpenAIErrors", "router"]
