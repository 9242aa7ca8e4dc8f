"""How many CPU cores the process may use, and so how many threads XLA starts."""

import os

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
