"""Starts the Python front for the launcher. The first argument is what to say if there is none."""

import os
import sys


def is_users_folder(path: str) -> bool:
    """Whether `path` is the current folder, which PYTHONPATH often has, and is not Python's own."""
    is_current = os.path.isdir(path) and os.path.samefile(path, ".")  # noqa: PTH112, PTH121
    return is_current and not path.startswith(os.path.dirname(os.__file__))  # noqa: PTH120


def start(otherwise: str) -> None:
    # Nothing is imported before this, so no file of the user's can take a module's place.
    sys.path[:] = [path for path in sys.path if not is_users_folder(path)]
    from pathlib import Path

    # A wheel keeps this file inside the package, and a build tree keeps the package in `python`.
    prefix = Path(__file__).parents[2]
    home = str(prefix.parent if (prefix / "__init__.py").exists() else prefix / "python")
    if home not in sys.path:
        sys.path.insert(0, home)
    try:
        from ullage._cli import main
    except ImportError as error:
        print(f"ullage: {otherwise} ({sys.executable}: {error})", file=sys.stderr)
        sys.exit(2)
    main()


start(sys.argv.pop(1))
