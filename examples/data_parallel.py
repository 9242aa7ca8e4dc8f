"""Fine-tune a loaded image classifier on every device of one or several processes, and resume it after a kill.

    python -m examples.data_parallel tests/models/convnet/pir run
    python -m examples.data_parallel tests/models/convnet/pir run --processes 2

On a cluster, start it on each machine with `--coordinator HOST:PORT --processes N --rank R`, and a shared folder.
The batch is one array that is split over a mesh, so batch norm sees all of it, and gradients need no code to add up.
"""

import argparse
import functools
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from tqdm import tqdm

import jaxops

OPTIMIZER = optax.sgd(0.02, momentum=0.9)


def stripes(step: int, rows: range, shape: tuple[int, ...], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """These rows of a step's batch. A row follows from its number, so it is the same in any process and any run."""
    images, labels = np.empty((len(rows), *shape), np.float32), np.empty(len(rows), np.int32)
    for n, row in enumerate(rows):
        rng = np.random.default_rng([step, row])
        labels[n] = rng.integers(min(classes, 4))  # how far apart the stripes are
        images[n] = 2 * np.cos(np.arange(shape[-1]) * labels[n]) + rng.normal(0, 0.5, shape)
    return images, labels


def train_step(model: jaxops.Model, moments: Any, key: jax.Array, images: jax.Array, labels: jax.Array) -> Any:
    def loss(params: Any) -> Any:
        logits, state = model.apply_train(params, model.state, images, key=key)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), state

    (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(model.params)
    updates, moments = OPTIMIZER.update(gradients, moments)
    return model.replace(optax.apply_updates(model.params, updates), state), moments, value


def without_softmax(model: jaxops.Model) -> jaxops.Model:
    ends_in_softmax = model.outputs[0].op == "softmax"
    return model.cut(model.tensors[-2].name if ends_in_softmax else model.outputs[0].name)


def train(options: argparse.Namespace) -> None:
    whole = jaxops.load(options.model)
    model, devices = without_softmax(whole), jax.device_count()
    if options.batch % devices:
        raise SystemExit(f"--batch must be a multiple of the {devices} devices, got {options.batch}")
    shape = tuple(options.side if size < 0 else size for size in model.inputs[0].shape[1:])
    share, is_first = options.batch // jax.process_count(), jax.process_index() == 0
    rows = range(share * jax.process_index(), share * (jax.process_index() + 1))

    mesh = jax.sharding.Mesh(jax.devices(), "batch")
    everywhere, split = jax.NamedSharding(mesh, jax.P()), jax.NamedSharding(mesh, jax.P("batch"))
    step = jax.jit(train_step, out_shardings=everywhere)
    carried = jax.device_put(jax.device_get({"model": model, "moments": OPTIMIZER.init(model.params)}), everywhere)

    settings = ocp.CheckpointManagerOptions(save_interval_steps=options.save_every, max_to_keep=2)
    with ocp.CheckpointManager(options.folder.absolute() / "checkpoints", options=settings) as checkpoints:
        if done := checkpoints.latest_step() or 0:
            carried = checkpoints.restore(done, args=ocp.args.StandardRestore(carried))
        steps = tqdm(range(done + 1, options.steps + 1), initial=done, total=options.steps, disable=not is_first)
        for number in steps:
            own = stripes(number, rows, shape, model.outputs[0].shape[1])
            batch = (jax.make_array_from_process_local_data(split, x) for x in own)
            *new, loss = step(carried["model"], carried["moments"], np.asarray(jax.random.PRNGKey(number)), *batch)
            carried = dict(zip(("model", "moments"), new))
            checkpoints.save(number, args=ocp.args.StandardSave(carried), force=number == options.steps)
            steps.set_postfix(loss=float(loss), refresh=False)
    if is_first:
        tuned = jax.device_get(carried["model"])
        whole.replace(tuned.params, tuned.state).save(options.folder / "tuned", overwrite=True)


def launch(options: argparse.Namespace) -> int:
    """Starts the processes here, on the CPU, and stops them all if one fails."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, *sys.orig_argv[1:], "--coordinator", address, "--launched", "--rank"]
    start = functools.partial(subprocess.Popen, stdin=subprocess.PIPE, env=os.environ | {"JAX_PLATFORMS": "cpu"})
    workers = [start([*command, str(rank)]) for rank in range(options.processes)]
    while (codes := {worker.poll() for worker in workers}) <= {None, 0} and None in codes:
        time.sleep(0.1)
    return int(codes != {0})


def exit_with_launcher() -> None:
    """Its pipe closes however it ends, even by SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="an exported image classifier")
    parser.add_argument("folder", type=Path, help="gets `checkpoints`, from which a run resumes, and the model `tuned`")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=32, help="over all devices (%(default)s)")
    parser.add_argument("--side", type=int, default=32, help="of the images, where the model leaves it open")
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    parser.add_argument("--processes", type=int, default=1, help="without --coordinator, they are started here")
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="where the process of rank 0 listens")
    parser.add_argument("--rank", type=int, help="of this process, from 0")
    parser.add_argument("--launched", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if min(options.steps, options.batch, options.side, options.save_every, options.processes) < 1:
        parser.error("counts and sizes must be at least 1")
    if options.processes > 1 and not options.coordinator:
        return launch(options)
    if options.launched:
        threading.Thread(target=exit_with_launcher, daemon=True).start()
    if options.coordinator:
        listens = options.coordinator if options.launched else None  # only to this machine
        jax.distributed.initialize(
            options.coordinator, options.processes, options.rank, coordinator_bind_address=listens
        )
    train(options)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
