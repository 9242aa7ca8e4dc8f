"""Options of XLA's CPU compiler for a predictor's own programs. JAX takes them only for an outermost `jit`."""

from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

_ARE_KNOWN = jax.__version_info__ < (0, 13)  # an option that a release has dropped is an error

with jax.core.eval_context():
    _NO_TRACE = get_opaque_trace_state()


def is_outermost() -> bool:
    return bool(get_opaque_trace_state() == _NO_TRACE) and not jax.config.jax_disable_jit  # type: ignore[attr-defined]


def to_run_often() -> dict[str, Any] | None:
    """By default XLA's loops use half of an AVX-512 register, and it interleaves branches, whose temporaries add up."""
    options = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    return options if _ARE_KNOWN else None


def to_run_once() -> dict[str, Any] | None:
    """The quickest to compile."""
    older_emitters = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    return {"xla_backend_optimization_level": 0, **older_emitters} if _ARE_KNOWN else None
