"""OpenAI's API, with an agent's name as the model.

Both of its formats are read into an `ask`. Unless it `repeats` an earlier one, its `history` shows where it goes on
from, and `answering` starts or continues a run there. Then a `retelling` turns the run's events back into the format.
"""

from .errors import OpenAIErrors
from .routes import router

__all__ = ["OpenAIErrors", "router"]
