"""The named sets: a file for each, with its constraints, its traits and its algorithms."""

import importlib
import pkgutil
from functools import cache


def module_names() -> list[str]:
    """Return the names of the sets' files, such as ``unit_cube``, and import none."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def named_type(module_name: str) -> type:
    """Import one named set. Its class is its file's name in camel case."""
    module = importlib.import_module(f"{__name__}.{module_name}")
    kind: type = getattr(module, module_name.title().replace("_", ""))
    return kind


@cache
def named_types() -> tuple[type, ...]:
    """Import every named set."""
    return tuple(map(named_type, module_names()))
