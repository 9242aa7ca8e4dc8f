"""The ops beyond the core, one family to a file. They know nothing of the registry or of model files."""
