"""The entry point of the `reconbench` command."""

import sys

from reconbench.interrupts import exit_on_interrupt


def main() -> None:
    with exit_on_interrupt():
        from reconbench import cli
    try:
        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
