"""Records a layer's `forward` into a `Graph`, where Paddle's exporter cannot say what it does.

The layer's Python runs as it does in eager Paddle. But for this thread, Paddle's C++ builds each op that is called, and
runs none. So Paddle itself reads the arguments, and works out each result's shape and dtype.

| File | Subject |
|---|---|
| `recorder.py` | turns the ops that Paddle built into nodes, by the forms that the PIR reader uses |
| `stand_in.py`, `indexing.py` | what a tensor does meanwhile: its attributes, operators and indexing |
| `tape.py` | the nodes so far, the values that are known, and what writes, views and `stop_gradient` mean |
| `paths.py` | an `if` on a tensor: `forward` runs again for each path, and the paths become a `Branch` |
| `replacements.py` | `PyLayer`, `recompute`, `to_tensor`, and the calls that cannot be recorded |
| `legacy_ops.py` | the ops of `paddle._legacy_C_ops`, which Paddle cannot build |
| `session.py` | runs all of that for one set of inputs |

Python may also read a value, as `int(t)` does, which no graph can follow. Outside `jit` the layer is then recorded on
each call, and the interpreter runs each node as soon as it is made.
"""
