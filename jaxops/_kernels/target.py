"""Where a program will run. This is the only code that reads JAX's lowering context."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.core import ShapedArray
from jax.interpreters import mlir

from jaxops._base.plain import is_plain

AMPERE = 8  # its major compute capability


class Target(NamedTuple):
    """What an implementation is chosen for."""

    platform: str | None = None  # "cpu", "gpu" or "tpu"; None asks for the plain implementation
    partitioned: bool = False  # XLA may split the arrays over several devices
    exported: bool = False  # only StableHLO with a compatibility guarantee is allowed
    batched_indices: bool = False  # the indices differ along a vmapped axis
    is_old_gpu: bool = False  # older than NVIDIA's Ampere, which Triton needs

    def is_single(self, platform: str) -> bool:
        return self.platform == platform and not self.partitioned


def target_of(platform: str, context: mlir.LoweringRuleContext) -> Target:
    module = context.module_context
    devices: Any = module.axis_context
    if isinstance(devices, mlir.SPMDAxisContext):
        sizes = devices.mesh.shape.items()
        partitioned = any(size > 1 and name not in devices.manual_axes for name, size in sizes)
    else:
        partitioned = devices.num_devices > 1
    is_old_gpu = platform == "gpu" and 0 < cuda_generation(context) < AMPERE
    return Target(platform, partitioned, module.lowering_parameters.for_export, is_old_gpu=is_old_gpu)


def with_plain_types(context: Any) -> Any:
    """Without what `shard_map` adds to the operands' types, which each loop's carry would have to match."""
    return context.replace(avals_in=[ShapedArray(x.shape, x.dtype) for x in context.avals_in])


def cuda_generation(context: mlir.LoweringRuleContext) -> int:
    """The major compute capability of the oldest NVIDIA GPU, or 0 if there is none at hand."""
    backend: Any = context.module_context.backend
    if type(backend).__name__.startswith("CompileOnly") and jax.__version_info__ >= (0, 11):
        return 0  # there XLA needs the device itself to compile cuDNN's kernels
    devices = [device for device in (backend.devices() if backend else ()) if device.platform in ("gpu", "cuda")]
    majors = [device.compute_capability.partition(".")[0] for device in devices]
    return min((int(major) if major.isdigit() else 0 for major in majors), default=0)  # AMD's are names


def naming_a_device(context: mlir.LoweringRuleContext) -> mlir.LoweringRuleContext:
    """For one device. JAX's cuDNN calls count the devices, which it lists only if it traced such a call."""
    module: Any = context.module_context
    if isinstance(module.axis_context, mlir.SPMDAxisContext):
        return context
    devices = dataclasses.replace(module.axis_context, device_assignment=(jax.devices()[0],))
    return context.replace(module_context=module.replace(axis_context=devices))


def by_platform(*operands: Any, cpu: Callable[..., Any], accelerator: Callable[..., Any]) -> Any:
    """Both are traced, and one is lowered."""
    return cpu(*operands) if is_plain() else lax.platform_dependent(*operands, cpu=cpu, default=accelerator)
