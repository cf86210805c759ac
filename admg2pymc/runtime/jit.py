"""How the kernels are compiled and cached."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import partial
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit

from admg2pymc.runtime.linking import EntryCompiler, InnerKernel

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Kernels allocate nothing, so they can do without reference counts, which would cost more than their work.
_INNER: dict[str, Any] = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

step: Decorator = partial(InnerKernel, **_INNER, fastmath=False, forceinline=False)
inlined: Decorator = partial(InnerKernel, **_INNER, fastmath=False, forceinline=True)
# Reordering sums lets the compiler use vector instructions; infinities keep their meaning.
vectorised: Decorator = partial(InnerKernel, **_INNER, fastmath={"reassoc", "contract"}, forceinline=False)
# Without reference counts a function may not return a view, so one that does is merged into its caller.
view: Decorator = njit(inline="always")


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that Python calls. It is cached on disk, where there is a folder to write to.

    Numba's cache misses edits to a callee in another file. It names its files after the function, so the name
    is given a digest of all that the function may call.
    """
    function.__qualname__ += f"_{_digest(sys.modules[function.__module__])}"
    compiled = partial(njit, function, nogil=True, error_model="numpy", pipeline_class=EntryCompiler)
    try:
        return compiled(cache=True)
    except RuntimeError:
        return compiled()


def _digest(module: ModuleType) -> str:
    """Of the source and the constants of a module of kernels, and of all such modules that it draws on."""
    digest, modules, seen = hashlib.sha256(Path(__file__).read_bytes()), [module], {module}
    for module in modules:
        source = Path(inspect.getfile(module)).read_bytes()
        if f"from {__name__} import".encode() not in source:
            continue
        digest.update(source)
        for value in vars(module).values():
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            if isinstance(value, Number):
                digest.update(repr(value).encode())
            elif str(name).startswith("admg2pymc.") and sys.modules[name] not in seen:
                seen.add(sys.modules[name])
                modules.append(sys.modules[name])
    return digest.hexdigest()[:12]
