"""Run the manual's pages that have blocks for Paddle, with Paddle installed: `python -m tests.check_docs`."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from tests.helpers import MODELS
from tests.test_docs import PAGES, blocks


def main():
    for page, text in PAGES.items():
        if "# needs Paddle" in text:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                shutil.copytree(MODELS / "convnet/pir", "classifier")
                names = {"__name__": __name__}
                for number, block in enumerate(blocks(text, "python")):
                    (source := Path(folder, f"block{number}.py")).write_text(block)  # Paddle exports from the source
                    exec(compile(block, source, "exec"), names)
            print(page, "passed")


if __name__ == "__main__":
    main()
