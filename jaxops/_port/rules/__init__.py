"""The rules, one idiom to a file. `protocol.py` says what a rule is. A node goes through these phases in order."""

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
from jaxops._port.rules.protocol import Rule, by_node_type

# They only leave notes, so they see the node before anything is changed.
FINDINGS: list[Rule] = [
    not_jittable.boolean_mask, not_jittable.branch, evaluated_text.evaluated, method_references.uncalled,
    method_references.looked_up,
]  # fmt: skip
# Paddle's names become ours, and questions about its mode get their answers.
NAMES: list[Rule] = [
    prefixes.prefix, tensor_class.named, tensor_class.quoted, tensor_class.called, attributes.attribute,
    attributes.named_in_text, modes.question, modes.feature, modes.switch, modes.export_marker, modes.guard,
]  # fmt: skip
# Casts and detaches that Paddle implies, written out while the node still has its original form.
MEANINGS: list[Rule] = [
    mixed_dtypes.arithmetic, mixed_dtypes.augmented, mixed_dtypes.compared, no_grad.assigned, no_grad.named,
    no_grad.loop, no_grad.returned, no_grad.passed_on, no_grad.kept_by_callee, no_grad.block, no_grad.decorator,
]  # fmt: skip
# Layers without parameters become plain classes and functions.
LAYERS: list[Rule] = [
    layer_classes.plain_class, layer_classes.inherited_statement, layer_classes.inherited_member,
    layer_classes.inherited_call, layer_classes.foreign_sublayer, layer_subclasses.set_up,
    layer_subclasses.inherited_forward, layer_objects.made, layer_objects.called_at_once, layer_objects.member,
]  # fmt: skip
# Special calls come first, as the rules for any function or method take whatever is left.
CALLS: list[Rule] = [
    in_place.method, in_place.function, in_place.statement, host_values.method, host_values.function, casts.cast,
    creators.creator, sizes.size, functions.function, methods.method, copies.deep_copy, legacy_ops.described,
]  # fmt: skip
# Indices, shapes and dtypes, which JAX reads differently.
OPERATORS: list[Rule] = [
    indexing.index, shapes.as_list, shapes.compared, dtype_comparisons.compared, dtype_comparisons.as_text,
]  # fmt: skip
# Writes become assignments. Last, a function declares the outer names that it now assigns.
WRITES: list[Rule] = [
    stop_gradient.flag, writes.assigned, writes.augmented, declarations.declared,
]  # fmt: skip

RULES = by_node_type(FINDINGS + NAMES + MEANINGS + LAYERS + CALLS + OPERATORS + WRITES)
