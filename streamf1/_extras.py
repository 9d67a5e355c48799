"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the extras, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name or module}, which comes with the extra streamf1[{extra}]. "
            f'Install it from the streamf1 folder with: pip install ".[{extra}]"',
            name=error.name,
        ) from error
