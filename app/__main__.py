"""`python -m treadle`."""

from .cli import main

main()
