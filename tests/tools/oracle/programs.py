"""Cases as static Paddle programs: to run an op description as it is, and to export any case."""

import contextlib

import paddle
from paddle.base.framework import OpProtoHolder

from tests.cases import UNCOMPARED
from tests.cases.table import weights

PADDLE_3 = paddle.__version__.startswith("3")


@contextlib.contextmanager
def static(legacy):
    paddle.enable_static()
    try:
        with paddle.pir_utils.OldIrGuard() if legacy and PADDLE_3 else contextlib.nullcontext():
            program = paddle.static.Program()
            with paddle.static.program_guard(program, paddle.static.Program()):
                yield program
    finally:
        paddle.disable_static()


def placeholders(case):
    inputs = [paddle.static.data(f"x{n}", list(map(int, s.shape)), s.dtype) for n, s in enumerate(case.specs)]
    for x, spec in zip(inputs, case.specs):
        x.stop_gradient = not spec.has_gradient
    return inputs


def _output_count(name, slot, inputs, attrs):
    if name in ("unstack", "unbind"):
        return inputs["X"].shape[attrs["axis"]]
    if name == "split":
        return len(attrs["sections"])
    return len(inputs["PreState"] if slot == "State" else next(iter(inputs.values())))


def append(program, case, variables):
    """Add the described op, and return the outputs to compare."""
    name, block = case.description, program.global_block()
    (inputs, attrs), _ = case.filled(variables)
    dtype = variables[0].dtype if variables else "float32"
    outputs = {}
    for slot in OpProtoHolder.instance().get_op_proto(name).outputs:
        count = case.outputs or _output_count(name, slot.name, inputs, attrs) if slot.duplicable else 1
        kind = "uint8" if slot.name in ("Reserve", "DropoutState") else dtype
        outputs[slot.name] = [block.create_var(name=f"{slot.name}{n}", dtype=kind) for n in range(count)]
    if name == "batch_norm":  # it updates its statistics in place
        outputs |= {f"{slot}Out": [inputs[slot]] for slot in ("Mean", "Variance")}
    block.append_op(type=name, inputs=inputs, outputs=outputs, attrs=dict(attrs))
    return [y for slot, group in outputs.items() if f"{name}.{slot}" not in UNCOMPARED for y in group]


def answer(case):
    feed = {f"x{n}": x for n, x in enumerate(case.arrays())}
    with static(legacy=True) as program:
        inputs = placeholders(case)
        outputs = append(program, case, inputs)
        run = paddle.static.Executor().run
        values = run(program.clone(), dict(feed), outputs)
        result = {f"y{n}": y for n, y in enumerate(values)}
        wanted = {f"g{n}": x for n, x in enumerate(inputs) if not x.stop_gradient}
        floats = [(y, value) for y, value in zip(outputs, values) if value.dtype.kind in "fc"]
        if wanted and floats:
            cotangents = []
            for n, (y, value) in enumerate(floats):
                y.desc.set_shape(value.shape)  # some ops leave sizes unknown
                cotangent = weights(value.shape) + (1j * weights(value.shape, 1) if value.dtype.kind == "c" else 0)
                feed[f"c{n}"] = cotangent.astype(value.dtype)
                cotangents.append(paddle.static.data(f"c{n}", value.shape, value.dtype))
            gradients = paddle.static.gradients([y for y, _ in floats], list(wanted.values()), cotangents)
            found = {name: g for name, g in zip(wanted, gradients) if g is not None}
            result |= dict(zip(found, run(program, feed, list(found.values()))))
    return result


def export(case, function, prefix):
    """Save the case as a model, in this Paddle's own format. Returns its outputs on the case's arrays."""
    with static(legacy=bool(case.description)) as program:
        inputs = placeholders(case)
        args, kwargs = case.filled(inputs)
        outputs = append(program, case, inputs) if case.description else paddle.utils.flatten(function(*args, **kwargs))
        executor = paddle.static.Executor()
        values = executor.run(program, {f"x{n}": x for n, x in enumerate(case.arrays())}, outputs)
        paddle.static.save_inference_model(str(prefix), inputs, outputs, executor, program=program)
    return {f"y{n}": y for n, y in enumerate(values)}
