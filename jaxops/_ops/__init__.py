"""What each op means, with its declaration."""
