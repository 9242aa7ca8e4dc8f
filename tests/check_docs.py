"""Run the manual's pages that have blocks for Paddle, with Paddle installed: `python -m tests.check_docs`."""

import contextlib
import shutil
import tempfile

from tests.helpers import MODELS
from tests.test_docs import PAGES, blocks


def main():
    for page, text in PAGES.items():
        if "# needs Paddle" in text:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                shutil.copytree(MODELS / "convnet/pir", "classifier")
                names = {}
                for block in blocks(text, "python"):
                    exec(block, names)
            print(page, "passed")


if __name__ == "__main__":
    main()
