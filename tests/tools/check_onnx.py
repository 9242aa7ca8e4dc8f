"""Send the core ops and a loaded model through jax2onnx and ONNX Runtime, under `jaxops.plain()`.

`pip install jax2onnx onnxruntime protobuf`, then `python -m tests.tools.check_onnx`.
"""

import jax
import numpy as np

import jaxops
from tests.helpers import MODELS, assert_close, counting, grouped, numbered


def core_ops(x):
    rolled = jaxops.roll(x, (1, -2), (2, 3))
    pairs = jaxops.stack([rolled, jaxops.roll(x, 5)], -1)
    maps = jaxops.stack_grad(jaxops.as_real(jaxops.as_complex(pairs)), -1)
    return jaxops.unsqueeze(jaxops.fusion_transpose_flatten_concat(maps, (0, 2, 3, 1), 1, 1), axis=1)


def through_onnx(function, inputs):
    import jax2onnx
    import onnxruntime

    with jaxops.plain():
        model = jax2onnx.to_onnx(function, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {given.name: x for given, x in zip(session.get_inputs(), inputs, strict=True)})


def main():
    x = np.cos(counting(2, 3, 4, 5))
    assert_close(through_onnx(core_ops, [x]), core_ops(x), 0)
    jax.clear_caches()  # the converter leaves its own primitives in the traces that jit keeps
    with jaxops.plain():
        assert_close(core_ops(x), through_onnx(core_ops, [x]), 0)
    print("The core ops give the same numbers.")
    for form in ("legacy", "pir"):
        folder = MODELS / "convnet" / form
        model, paddles = jaxops.load(folder), grouped(folder / "answers.npz")["0"]
        inputs = numbered(paddles, "x")
        outputs = through_onnx(lambda *xs, model=model: model.apply(model.params, *xs), inputs)
        assert_close(outputs, model.apply(model.params, *inputs))
        assert_close(outputs, numbered(paddles, "y"), 1e-4)
        print(f"convnet/{form} gives the same numbers, and Paddle's.")


if __name__ == "__main__":
    main()
