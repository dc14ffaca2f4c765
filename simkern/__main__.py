"""``python -m simkern``."""

from simkern.cli import main

if __name__ == "__main__":
    main()
