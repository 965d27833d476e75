"""Machine code on disk, named after all that went into it.

Numba's own cache looks at a kernel's file alone, so it serves stale code after a change to anything
that the kernel uses from elsewhere. It also ignores a folder that it cannot write to. Here an entry
is called ``kernel-sources-variant``, where the last two are digests of content: no path and no
time counts, so a filled cache may be copied or mounted read-only.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

_PACKAGE = "polyproj"
_KEPT_VERSIONS = (
    2  # Of a kernel's sources. With one, two installs that share a folder would thrash.
)
# Numba's settings that change the code which it emits, other than the processor's.
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")


class KernelCache(NullCache):  # type: ignore[misc]
    """The entries of one kernel. A damaged file or a full disk only costs a compilation."""

    def __init__(self, function: Any) -> None:
        module = sys.modules[function.__module__]
        self._kernel = f"{module.__name__.removeprefix('polyproj.')}.{function.__name__}"
        self._sources = _digest([numba.__version__, *_ingredients(module, visited=set())])
        self._folders = _folders(module)

    @property
    def cache_path(self) -> str:
        """The folder that is tried first."""
        return str(self._folders[0])

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the code for these types of arguments, or None."""
        context.refresh()
        name = self._entry_name(signature, context.codegen())
        for folder in self._folders:
            with suppress(Exception):  # Unpickling a damaged file can raise anything.
                payload = IndexDataCacheFile(str(folder), name, self._sources).load(name)
                if payload is not None:
                    return CompileResult._rebuild(context, *payload)
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the code in the first folder that takes it."""
        if compiled.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        name = self._entry_name(signature, compiled.codegen)
        for folder in self._folders:
            entry = IndexDataCacheFile(str(folder), name, self._sources)
            try:
                folder.mkdir(parents=True, exist_ok=True)
                entry.flush()  # Saving reads the index, which may be damaged.
                entry.save(name, compiled._reduce())
            except OSError:
                _remove(folder, f"{name}.*")
            else:
                self._remove_old_versions(folder)
                return

    def _entry_name(self, signature: Any, codegen: Any) -> str:
        """Name an entry. Each has files of its own, so that processes cannot mix theirs up."""
        settings = [getattr(numba.config, name) for name in _SETTINGS]
        machine = [sys.implementation.cache_tag, codegen.magic_tuple()]
        variant = _digest([*machine, *settings, *map(_described, signature)])
        return f"{self._kernel}-{self._sources}-{variant}"

    def _remove_old_versions(self, folder: Path) -> None:
        with suppress(OSError):  # Another process may be removing them too.
            files = folder.glob(f"{self._kernel}-*-*")
            newest_first = sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)
            versions = [self._sources, *(file.name.split("-")[1] for file in newest_first)]
            for version in list(dict.fromkeys(versions))[_KEPT_VERSIONS:]:
                _remove(folder, f"{self._kernel}-{version}-*")


@cache
def _announce_compiling() -> None:
    """Explain the wait, once in a process, to a person at a terminal."""
    if sys.stderr is not None and sys.stderr.isatty():
        message = "polyproj: compiling solvers. This happens once: later runs find them in a cache."
        print(message, file=sys.stderr, flush=True)


def _folders(module: ModuleType) -> list[Path]:
    """Return where a module's kernels are kept, and where if that folder is read-only."""
    users_own = Path(user_cache_dir("numba", appauthor=False), _PACKAGE)
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, _PACKAGE), users_own]
    return [Path(str(module.__file__)).with_name("__pycache__"), users_own]


def _ingredients(module: ModuleType, visited: set[str]) -> Iterator[Any]:
    """Yield a module's source, and all that its code can take from other modules.

    Code counts by its whole file, which also holds any overloads, types and LLVM code for it. A
    constant counts by its value and a named tuple by its fields, whatever else their files hold.
    """
    if module.__name__ in visited:
        return
    visited.add(module.__name__)
    yield _source_digest(module)
    for name, value in list(vars(module).items()):
        if name.startswith("__"):
            continue
        if _is_constant(value):
            yield name, _spelt_out(value)
        elif isinstance(value, type) and hasattr(value, "_fields"):
            yield name, value._fields, vars(value).get("_field_defaults")
        elif _home_of(value).startswith(f"{_PACKAGE}."):
            yield from _ingredients(sys.modules[_home_of(value)], visited)


def _is_constant(value: Any) -> bool:
    """Tell whether Numba would freeze this value into the code."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | complex | str | bytes | np.generic | np.ndarray | None)


def _spelt_out(constant: Any) -> Any:
    """Return a constant in a form whose `repr` leaves nothing out, and follows no print options."""
    if isinstance(constant, tuple):
        return getattr(constant, "_fields", None), [_spelt_out(item) for item in constant]
    if isinstance(constant, np.generic | np.ndarray):
        return str(constant.dtype), constant.shape, constant.tobytes()
    return constant


def _home_of(value: Any) -> str:
    """Return the name of a module, or of the one that defines a function, a class or its object."""
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value, "__module__", ""))


def _described(kind: Any) -> Any:
    """Describe the type of an argument. Numba's name for a named tuple leaves out its fields."""
    if isinstance(kind, numba.types.BaseTuple):
        return str(kind), getattr(kind, "fields", None), [_described(item) for item in kind]
    return str(kind)


@cache
def _source_digest(module: Any) -> str:
    """Digest a module's file once, since an upgrade may replace it while its old code runs."""
    return _digest([module.__loader__.get_data(module.__file__)])


def _digest(items: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(item if isinstance(item, bytes) else repr(item).encode())
    return digest.hexdigest()[:16]


def _remove(folder: Path, pattern: str) -> None:
    with suppress(OSError):
        for file in folder.glob(pattern):
            file.unlink()
