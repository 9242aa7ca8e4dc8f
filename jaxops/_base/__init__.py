"""What every layer shares: checks, sizes, dtypes, windows, and the declaration of an op."""
