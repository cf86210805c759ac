"""Compiles each kernel only as far as its callers need.

Numba optimises every function and turns it into machine code, and does both again in each caller, at every
depth. A function that Python never calls needs neither. This rests on numba's internals, so its version is capped.
"""

from __future__ import annotations

import gc
from types import SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from admg2pymc.runtime.clock import announce


class _ForLinking(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """The entry point's module is optimised with this one inside it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """There is no machine code whose environment could be set."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class InnerCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class InnerKernel(CPUDispatcher):
    """A kernel that only other kernels call."""

    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=InnerCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it anew for every constant that it is passed."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class EntryCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        """Numba comes here only when its cache has failed it."""
        announce("compiling kernels on their first use, for up to 20 seconds each; later runs reuse them")
        # Compiling makes millions of objects that all live on, so looking for garbage among them is wasted.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()
