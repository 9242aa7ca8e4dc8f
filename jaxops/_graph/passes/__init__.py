"""Each pass is a pure function from a graph to a graph. `pipelines.py` has their order."""
