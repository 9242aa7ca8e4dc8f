"""What the porter works out about a file before any rule runs: names, types and shared memory."""
