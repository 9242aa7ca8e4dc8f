"""The rules, one idiom to a file. A node goes through those for its type in this order, until its type changes."""

from jaxops._port.context import Rule
from jaxops._port.rules import (
    attributes,
    casts,
    copies,
    creators,
    declarations,
    dtype_comparisons,
    evaluated_text,
    functions,
    host_values,
    in_place,
    indexing,
    layer_classes,
    layer_objects,
    layer_subclasses,
    legacy_ops,
    method_references,
    methods,
    mixed_dtypes,
    modes,
    no_grad,
    not_jittable,
    prefixes,
    shapes,
    sizes,
    stop_gradient,
    tensor_class,
    writes,
)

_ORDER = (
    not_jittable, evaluated_text, method_references, prefixes, tensor_class, attributes, modes, mixed_dtypes, no_grad,
    layer_classes, layer_subclasses, layer_objects, in_place, host_values, casts, creators, sizes, functions, methods,
    copies, legacy_ops, indexing, shapes, dtype_comparisons, stop_gradient, writes, declarations,
)  # fmt: skip
_ALL = [value for module in _ORDER for value in vars(module).values() if isinstance(value, Rule)]
RULES = {kind: [rule for rule in _ALL if kind in rule.nodes] for rule in _ALL for kind in rule.nodes}
