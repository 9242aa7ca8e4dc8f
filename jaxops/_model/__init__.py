"""Model loading: file readers, then one neutral graph, then a pure function."""
