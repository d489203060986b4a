"""Shortcuts through numba's compiler, which shorten the first run and each later start.

numba makes every function that it meets fit to be called from Python, and every kernel fit to be
linked into another. Ours need neither. The shortcuts use numba's private classes, so `compiled.py`
takes them only with the version that they were tested on. With any other, results are the same.
"""

import gc
from functools import partial
from types import CodeType, SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba.core import ir, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.pythonapi import PythonAPI
from numba.core.registry import CPUDispatcher
from numba.core.runtime.nrt import rtsys
from numba.core.typed_passes import IRLegalization

_WRAPPER = "_ZN7cpython"  # starts the name of the function through which Python calls a kernel
_NEEDLESS_PASSES = {
    *("with_lifting", "inline_closure_likes", "make_function_op_code_to_jit_function"),
    *("inline_inlinables", "rewrite_semantic_constants", "dead_branch_prune", "find_literally"),
    *("literal_unroll", "LiteralPropagation", "nopython_rewrites"),
}
_VIEWS = "getitem", "static_getitem", "iternext", "exhaust_iter"
_ARRAY_TYPE = "grae3dmot_array_type"
llvm.add_symbol(_ARRAY_TYPE, id(np.ndarray))


class Kernel(CPUDispatcher):
    """A kernel, which other compiled code calls as a step: its function must be registered so."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = options | {"nopython": True, "no_cpython_wrapper": True}
        super().__init__(function, {}, options, _KernelCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self.typingctx.resolve_value_type(self.py_func)


def load(cache: Any, signature: Any, context: Any) -> Any:
    """Load a kernel's machine code. numba would first import all that a compiler needs."""
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


class StepCompiler(Compiler):
    """numba's compiler, without the passes that plain loops have no use for."""

    def define_pipelines(self) -> Any:
        """Choose the passes. Those for inner functions stay if the function has any."""
        (pipeline,), constants = super().define_pipelines(), self.state.func_id.code.co_consts
        if not any(isinstance(constant, CodeType) for constant in constants):
            pipeline.passes = [p for p in pipeline.passes if p[0].name() not in _NEEDLESS_PASSES]
        if self.state.flags.no_cpython_wrapper:
            pipeline.add_pass_after(_Borrowing, IRLegalization)
        pipeline.finalize()
        return [pipeline]


@register_pass(mutates_CFG=False, analysis_only=True)
class _Borrowing(AnalysisPass):
    """A step that only looks at its caller's arrays need not count references to them."""

    _name = "grae3dmot_borrowing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        def is_counted(kind: Any) -> bool:
            return state.targetctx.data_model_manager[kind].contains_nrt_meminfo()

        lists = (kind for kind in state.typemap.values() if isinstance(kind, types.List))
        made = [state.return_type, *lists]
        for call, signature in state.calltypes.items():
            is_view = isinstance(call, ir.Expr) and call.op in _VIEWS
            if is_view and call.op == "getitem":  # indexing by an array copies
                is_view = not is_counted(signature.args[1])
            if signature and not is_view:
                made.append(signature.return_type)
        owned = (kind for kind in made if not isinstance(kind, types.IteratorType))
        state.targetctx.enable_nrt = any(map(is_counted, owned))  # of a copy, for this step alone
        return False


class _KernelCompiler(StepCompiler):
    def compile_extra(self, function: Any) -> Any:
        """Compile into `_Library`s, without searching the compiler's many objects for garbage."""
        context = self.state.targetctx  # a copy, for this kernel alone
        codegen, context.get_python_api = context.codegen(), partial(_Api, context)
        usual, collects = codegen._library_class, gc.isenabled()
        try:
            gc.disable()
            codegen._library_class = _Library
            return super().compile_extra(function)
        finally:
            codegen._library_class = usual
            if not gc.get_freeze_count():  # this makes those objects old, and so seldom searched
                gc.freeze()
                gc.unfreeze()
            if collects:
                gc.enable()

    def define_pipelines(self) -> Any:
        """Turn a step's options into a kernel's, now that numba has noted them.

        It compiles a step again for each set of options that its callers have.
        """
        self.state.flags.no_cpython_wrapper, self.state.flags.release_gil = False, True
        return super().define_pipelines()


class _Api(PythonAPI):
    """Gives a returned array its type by address, where numba would unpickle that each time."""

    def serialize_object(self, value: Any) -> Any:
        return value if value is np.ndarray else super().serialize_object(value)

    def unserialize(self, stored: Any) -> Any:
        if stored is not np.ndarray:
            return super().unserialize(stored)
        self.incref(array_type := self.get_c_object(_ARRAY_TYPE))
        return array_type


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
        if self._wrapper:
            self._own = {value.name for value in _definitions(self._final_module)}
            self._final_module, self._linking_libraries = self._linked(), []
            super().finalize()
        self._finalized = True

    def _linked(self) -> Any:
        """Give the code with all that it calls. Each step is copied once, however deep it lies."""
        module, steps, others = self._final_module.clone(), [self], set()
        for step in steps:  # which grow
            for called in step._linking_libraries:
                if not isinstance(called, _Library):
                    others.add(called)
                elif called not in steps:
                    steps.append(called)
                    module.link_in(called._final_module, preserve=True)
        for called in others:  # last, since only what is already needed is taken from these
            module.link_in(called._get_module_for_linking(), preserve=True)
        return module

    def _get_module_for_linking(self) -> Any:
        """Give a step to a user's own code, which may hold other copies of what it calls."""
        module = self._linked()
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "linkonce_odr"
        return module

    def _optimize_final_module(self) -> None:
        """Inline the steps and drop their copies. Higher levels make these loops no faster."""
        for value in _definitions(self._final_module):
            if value.name not in self._own:
                # An internal one would keep its name, and stand in for the step in a user's code.
                value.linkage = "private"
        passes, builder = self._codegen._module_pass_manager(opt=1, loop_vectorize=False)
        passes.run(self._final_module, builder)

    @property
    def codegen(self) -> Any:
        """numba hands it each function's Python constants, for which a step has no place."""
        is_step = self._finalized and not self._wrapper
        return SimpleNamespace(set_env=lambda *_: None) if is_step else self._codegen

    def serialize_using_object_code(self) -> tuple[Any, ...]:
        """Store the machine code. Of the LLVM code, loading needs only the wrapper's name."""
        stub = llvm.parse_assembly(f'define void @"{self._wrapper}"() {{ ret void }}')
        return self.name, "object", (self._get_compiled_object(), stub.as_bitcode())


def _definitions(module: Any) -> list[Any]:
    return [x for x in (*module.functions, *module.global_variables) if not x.is_declaration]
