"""The six core ops and their grad ops."""
