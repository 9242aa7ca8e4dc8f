"""The public functions that are not ops, and what makes a module public."""
