"""Errors that users can act on. The command line prints them as one line."""

from importlib.util import find_spec


class InputError(ValueError):
    """A file or an option is wrong. The message names the file, the row and the cause."""


class MissingExtraError(ImportError):
    """A feature needs packages that are not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command if one of an extra's modules is missing."""
    missing = [module for module in modules if not _is_installed(module)]
    if missing:
        raise MissingExtraError(
            f"this needs the '{extra}' extra ({', '.join(missing)} not installed): "
            f'run pip install ".[{extra}]" in the boxsieve checkout'
        )


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:  # it is loaded but has no spec, as cv2 while another thread imports it
        return True
