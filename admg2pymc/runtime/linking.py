"""Compiles an inner kernel only as far as its callers need.

Numba optimises every function and turns it into machine code, and does both again in each caller, at every
depth. A function that Python never calls needs neither. This rests on numba's internals, so its version is capped.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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
