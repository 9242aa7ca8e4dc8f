"""One of the two processes of `test_two_processes_roll_one_array`."""

import sys

import jax
import numpy as np

import jaxops


def main(address, rank):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(address, num_processes=2, process_id=int(rank), coordinator_bind_address=address)
    whole = np.arange(48, dtype=np.float32).reshape(12, 2, 2)

    def model(x, shift):
        pairs = jaxops.as_real(jaxops.as_complex(jaxops.roll(jaxops.roll(x, 2, 0), shift, 0)))
        stacked = jaxops.stack([jaxops.unsqueeze(pairs, 1)], 1)
        return jaxops.fusion_transpose_flatten_concat([stacked], range(5), 1, 1)

    @jax.jit
    def both_ways(x, shift):
        out, pullback = jax.vjp(lambda x: model(x, shift), x)
        return out, *pullback(out)

    for kind in (jax.sharding.AxisType.Explicit, jax.sharding.AxisType.Auto):
        sharding = jax.NamedSharding(jax.make_mesh((4,), ("x",), (kind,)), jax.P("x"))
        x = jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)
        for result, expected in zip(both_ways(x, 5), (np.roll(whole, 7, 0).reshape(12, 4), whole)):
            assert len(result.addressable_shards) == 2
            for shard in result.addressable_shards:
                np.testing.assert_array_equal(shard.data, expected[shard.index])
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
