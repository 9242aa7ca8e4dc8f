"""The ops that no file holds: the passes insert them."""
