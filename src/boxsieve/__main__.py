"""``python -m boxsieve``."""

from boxsieve.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
