"""Check jaxops on a GPU: `python -m tests.tools.check_gpu`.

It runs the tests, and then the benchmark's suites of ops, which check their results before they time them. It needs the
`test` extra, JAX built for the GPU, and about 16 GB of its memory. PyTorch and Paddle join in if they are built for it.
"""

import argparse
import subprocess
import sys
import time

STEPS = (
    "pytest -q -n auto --maxprocesses 8",
    "benchmarks core",
    "benchmarks core --dtype bfloat16",
    "benchmarks blocks",
    "benchmarks functions",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--anywhere", action="store_true", help="go on if JAX finds no GPU")
    options = parser.parse_args()
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]  # this process must not take the GPU
    if (backend := subprocess.check_output(probe, text=True).strip()) != "gpu" and not options.anywhere:
        parser.error(f"JAX runs on {backend} here; install it for your GPU, as with: pip install 'jax[cuda12]'")
    report = []
    for step in STEPS:
        start = time.perf_counter()
        status = subprocess.run([sys.executable, "-m", *step.split()]).returncode
        report.append(f"{'FAILED' if status else 'passed'} in {time.perf_counter() - start:.0f} s: {step}")
    print(f"\nOn {backend}:", *report, sep="\n")
    return any(line.startswith("FAILED") for line in report)


if __name__ == "__main__":
    sys.exit(main())
