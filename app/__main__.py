"""Where `treadle` and `python -m treadle` begin."""

import gc


def main() -> None:
    gc.disable()  # what is imported stays for good, and looking through it again and again is a sixth of the start
    from . import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
