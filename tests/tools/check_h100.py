"""Compile for an H100 on a machine that has no GPU: `python -m tests.tools.check_h100 [MODEL ...]`. Nothing runs.

It needs `jax[cuda12]==0.10.2`, as later ones compile no cuDNN or Pallas kernel without a device. It compiles the calls
whose cost on a GPU we watch, one call of each op and public function with its gradient, and `apply` and a training
step of each model: those of the tests, and any that are named.
"""

import argparse
import collections
import functools
import os
import re
import sys
from pathlib import Path

os.environ.update(JAX_PLATFORMS="cpu", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies

import jaxops
from benchmarks import timing
from tests.cases import CASES
from tests.helpers import MODELS, function_of, grouped, numbered, of_floats, weighted_sum

IN_MIXED_PRECISION = ("convnet/pir", "transformer/pir", "warping/pir")
LIMITS = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "memory_bandwidth": 3352 * 10**9,
    "l2_cache_size": 50 << 20,
    "device_memory_size": 79 << 30,
}


@functools.cache
def h100():
    limits = " ".join(f"{name}: {value}" for name, value in LIMITS.items())
    described = f"""platform_name: "CUDA" device_description_str: "NVIDIA H100"
        dnn_version_info {{ major: 9 minor: 10 }}
        gpu_device_info {{ cuda_compute_capability {{ major: 9 }} {limits} }}"""
    jax.devices()  # loads the plug-in
    topology = topologies.get_topology_desc(platform="cuda", target_config=described, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(topology.devices[0])


def compiled(function, *args):
    placed = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, jax.typeof(x).dtype, sharding=h100()), args)
    return jax.jit(function, out_shardings=h100()).lower(*placed).compile()


def product_dtypes(function, *args):
    """The dtype of each operand of a matrix product or a convolution, be it XLA's own, cuBLAS's or cuDNN's."""
    text = compiled(function, *args).as_text()
    dtypes = dict(re.findall(r"(%[\w.-]+) = (\w+)\[", text))
    operands = r"\((%[\w.-]+), (%[\w.-]+)"
    own = re.findall(rf" (?:dot|convolution){operands}", text)
    in_libraries = re.findall(rf' custom-call{operands}.*target="__(?:cublas|cudnn\$conv)', text)
    return collections.Counter(dtypes[name] for pair in own + in_libraries for name in pair)


def cost(function, *args):
    """Its kernels outside loops, its loops, and its temporaries in MB."""
    program = compiled(function, *args)
    text = program.as_text()
    kernels = re.findall(r"\s(?:fusion|custom-call|sort|copy)\(", text.partition("\nENTRY")[2])
    return len(kernels), text.count(" while("), round(program.memory_analysis().temp_size_in_bytes / 1e6)


def like(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


def with_gradient(function):
    def both(x, *rest):
        out, pullback = jax.vjp(lambda x: function(x, *rest), x)
        return out, pullback(out)

    return both


def watched():
    """Each with its arguments, and the most kernels, loops and MB that it may take."""
    causal = with_gradient(lambda qkv: jaxops.nn.scaled_dot_product_attention(*qkv, is_causal=True))
    for shape, dtype, most in (
        ((4, 4096, 16, 128), "bfloat16", (4, 0, 200)),
        ((1, 16384, 16, 64), "bfloat16", (4, 0, 200)),
        ((1, 16384, 16, 64), "float32", (30, 2, 2000)),
    ):
        yield f"causal attention with its gradient, {shape}, {dtype}", causal, [[like(*shape, dtype=dtype)] * 3], most
    odd = [[like(8, 197, 12, 64, dtype="bfloat16")] * 3]
    yield "causal attention with its gradient, (8, 197, 12, 64), bfloat16", causal, odd, (16, 0, 50)
    regions = [like(2, 256, 200, 304), like(1024, 4), like(2, dtype="int32")]
    align = functools.partial(jaxops.vision.roi_align, output_size=7, spatial_scale=0.25, sampling_ratio=2)
    yield "roi_align, 1,024 boxes of 256 channels, 2x2 samples", align, regions, (15, 0, 200)
    yield "the same with its gradient", with_gradient(align), regions, (30, 0, 500)
    detect = functools.partial(jaxops.vision.multiclass_nms, score_threshold=0.01, nms_top_k=1000, keep_top_k=300)
    yield "multiclass_nms, 16 images of 8,400 boxes", detect, [like(16, 8400, 4), like(16, 80, 8400)], (40, 1, 100)
    yield "topk, 13 of 8,400 in 34 MB", lambda x: jaxops.topk(x, 13), [like(1024, 8400)], (12, 0, 10)
    yield "stack of 8 on the last axis", lambda xs: jaxops.stack(xs, -1), [[like(16384, 1024)] * 8], (1, 0, 0)
    if timing.installed("jax.experimental.pallas.triton"):
        fuse = functools.partial(jaxops.fusion_transpose_flatten_concat, trans_axis=(0, 2, 3, 1), flatten_axis=1)
        maps = [like(64, 255, side, side) for side in (80, 40, 20)]
        yield (
            "the fused op's kernel, YOLO",
            lambda xs: fuse(xs, concat_axis=1, implementation="pallas"),
            [maps],
            (1, 0, 0),
        )
    yield "roll on two axes", lambda x: jaxops.roll(x, (-3, -3), (1, 2)), [like(512, 56, 56, 96)], (3, 0, 0)


def calls():
    for name, case in {case.name: case for case in CASES if case.traceable and case.name != "program"}.items():
        arrays = case.arrays()
        positions = of_floats(case, arrays)[1]

        def both(*given, case=case, positions=positions):
            function = of_floats(case, given)[0]
            gradients = jax.grad(lambda xs: weighted_sum(function(*xs)))([given[n] for n in positions])
            return function_of(case)(*given), gradients

        yield name, both if positions else function_of(case), arrays


def models(folders):
    for folder in folders:
        model, recording = jaxops.load(folder), folder / "answers.npz"
        if recording.exists():
            inputs = numbered(grouped(recording)["0"], "x")
        else:  # a batch of eight, and 224 pixels where the export leaves their number open
            shapes = ([size if size >= 0 else 224 if n else 8 for n, size in enumerate(x.shape)] for x in model.inputs)
            inputs = [np.zeros(shape, x.dtype) for shape, x in zip(shapes, model.inputs)]

        def loss(params, state, key, *inputs, model=model):
            outputs, state = model.apply_train(params, state, *inputs, key=key)
            return jnp.asarray(weighted_sum(outputs)), state

        yield f"{folder}, apply", model.apply, [model.params, *inputs]
        yield (
            f"{folder}, a training step",
            jax.grad(loss, has_aux=True),
            [model.params, model.state, jax.random.key(0), *inputs],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    parser.add_argument("--only", choices=("watched", "mixed", "ops", "models"))
    options, failed = parser.parse_args(), []
    if options.only in (None, "watched"):
        print("| Call | kernels | loops | temporaries, MB |\n|---|--:|--:|--:|")
        for name, function, arguments, most in watched():
            timing.row(name, *(found := cost(function, *arguments)))
            failed += [f"{name}: above {most}"] if any(map(int.__gt__, found, most)) else []
    if options.only in (None, "mixed"):
        for name, function, arguments in models(MODELS / name for name in IN_MIXED_PRECISION):
            found = product_dtypes(jaxops.auto_cast(function), *arguments)
            print(f"{Path(name).relative_to(MODELS)} under auto_cast, products' operands: {dict(found)}", flush=True)
            failed += [] if set(found) == {"bf16"} else [f"{name}: not in bfloat16 alone"]
    own = sorted(path.parent for path in MODELS.glob("*/*/answers.npz"))
    for part, programs in (("ops", calls()), ("models", models([*own, *options.models]))):
        if options.only not in (None, part):
            continue
        count = 0
        for name, function, arguments in programs:
            try:
                cost(function, *arguments)
                count += 1
            except jax.errors.JaxRuntimeError as error:
                failed.append(f"{name}: {str(error).splitlines()[0]}")
        print(f"{part}: {count} compiled", flush=True)
    print(*failed, f"{len(failed)} failed", sep="\n")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
