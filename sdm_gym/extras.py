"""Optional dependencies, imported on first use."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, from the extra '{extra}'. "
            f'In a checkout of sdm-gym, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
