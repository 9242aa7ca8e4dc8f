"""The `Model` that users hold: its program, its arguments, and how it is loaded, pickled and saved."""
