"""A call that XLA's CPU compiler does not inline, so that no fusion crosses it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func as func_dialect
from jax.interpreters import mlir


def in_own_call(function: Callable[..., Any], *arrays: Any, attribute: str | None = None) -> Any:
    """`function(*arrays)`, for an `OnCpu` of `tuned.py`: it has no rule for any transformation.

    `attribute` is one of XLA's frontend attributes, to be set on the call.
    """
    body, shapes = jax.make_jaxpr(function, return_shape=True)(*arrays)
    results = _own_call_p.bind(*jax.tree.leaves(arrays), body=body, attribute=attribute)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def emit_own_call(
    context: Any, body: Callable[..., Sequence[ir.Value]], operands: Sequence[ir.Value], attribute: str | None = None
) -> list[ir.Value]:
    """`body(context, *operands)` emits the operations."""
    module, sizes = context.module_context, list(context.dim_var_values)
    func: Any = func_dialect  # its stubs lack what its classes add by hand
    types = [x.type for x in (*sizes, *operands)]
    function = func.FuncOp("callee", ir.FunctionType.get(types, []), visibility="private", ip=module.ip)
    module.symbol_table.insert(function)
    with ir.InsertionPoint(function.add_entry_block()):
        arguments = tuple(function.arguments)
        # The caller's values are out of reach here: its sizes come as arguments, and its constants are emitted again.
        inner = context.replace(dim_var_values=arguments[: len(sizes)], const_lowering={})
        results = list(body(inner, *arguments[len(sizes) :]))
        func.return_(results)
    function.function_type = ir.TypeAttr.get(ir.FunctionType.get(types, [y.type for y in results]))
    call = func.CallOp(function, [*sizes, *operands])
    attributes = {"inlineable": "false"} | ({attribute: "true"} if attribute else {})
    call.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get(
        {name: ir.StringAttr.get(value) for name, value in attributes.items()}
    )
    call.attributes["no_inline"] = ir.UnitAttr.get()
    return list(call.results)


def _lower(context: mlir.LoweringRuleContext, *operands: Any, body: ClosedJaxpr, attribute: str | None) -> Any:
    return emit_own_call(context, mlir.lower_fun(jaxpr_as_fun(body)), operands, attribute)


_own_call_p = Primitive("jaxops_own_call")
_own_call_p.multiple_results = True
_own_call_p.def_abstract_eval(lambda *_, body, attribute: body.out_avals)
mlir.register_lowering(_own_call_p, _lower)
