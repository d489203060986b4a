"""Shortcuts through numba's compiler, which halve the first run and shorten each later start.

numba makes every function that it meets fit to be called from Python, and every kernel fit to be
linked into another. Ours need neither. The shortcuts use numba's private classes, so they are taken
only with the versions that they were tested on. With any other, the results are the same.
"""

import gc
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime.nrt import rtsys

TESTED = numba.version_info.short == (0, 68)
_WRAPPER = "_ZN7cpython"  # starts the name of the function through which Python calls a kernel


class Kernel(CPUDispatcher):
    """A kernel, which other compiled code calls as a step: its function must be registered so."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = options | {"nopython": True, "no_cpython_wrapper": True}
        super().__init__(function, {}, options, _KernelCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self.typingctx.resolve_value_type(self.py_func)


def ready_to_load(context: Any) -> None:
    """Start what compiled code needs. numba would also import all that a compiler does."""
    rtsys.initialize(context)


class _KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        """Compile into `_Library`s, without searching the compiler's many objects for garbage."""
        codegen = self.state.targetctx.codegen()
        usual, collects = codegen._library_class, gc.isenabled()
        try:
            gc.disable()
            codegen._library_class = _Library
            return super().compile_extra(function)
        finally:
            codegen._library_class = usual
            if collects:
                gc.enable()

    def define_pipelines(self) -> Any:
        """Turn a step's options into a kernel's, now that numba has noted them.

        It compiles a step again for each set of options that its callers have.
        """
        self.state.flags.no_cpython_wrapper, self.state.flags.release_gil = False, True
        return super().define_pipelines()


class _Library(JITCodeLibrary):
    """A function's LLVM code. Only a kernel's is optimised and becomes machine code."""

    _wrapper = ""

    def add_ir_module(self, module: Any) -> None:
        names = (function.name for function in module.functions)
        self._wrapper = next((name for name in names if name.startswith(_WRAPPER)), self._wrapper)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only shrink the code, since each caller gets a copy."""
        module.data_layout, builder = self._codegen._data_layout, self._codegen._pass_builder(opt=0)
        passes = builder.getModulePassManager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, builder)

    def finalize(self) -> None:
        self._own = {value.name for value in self._definitions()}
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Inline the steps and drop their copies. Higher levels make these loops no faster."""
        if not self._wrapper:
            return
        for value in self._definitions():
            if value.name not in self._own:
                # An internal one would keep its name, and stand in for the step in a user's code.
                value.linkage = "private"
        passes, builder = self._codegen._module_pass_manager(opt=1, loop_vectorize=False)
        passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._wrapper:
            super()._finalize_final_module()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """numba hands it each function's Python constants, for which a step has no place."""
        is_step = self._finalized and not self._wrapper
        return SimpleNamespace(set_env=lambda *_: None) if is_step else self._codegen

    def serialize_using_object_code(self) -> tuple[Any, ...]:
        """Store the machine code. Of the LLVM code, loading needs only the wrapper's name."""
        stub = llvm.parse_assembly(f'define void @"{self._wrapper}"() {{ ret void }}')
        return self.name, "object", (self._get_compiled_object(), stub.as_bitcode())

    def _definitions(self) -> list[Any]:
        values = *self._final_module.functions, *self._final_module.global_variables
        return [value for value in values if not value.is_declaration]
