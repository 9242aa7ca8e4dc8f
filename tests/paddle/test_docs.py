"""Run the manual's pages that have blocks for Paddle, with Paddle installed: `pytest tests/paddle/test_docs.py`."""

import shutil

import pytest

from tests.helpers import MODELS
from tests.test_docs import PAGES, blocks

pytestmark = pytest.mark.filterwarnings("ignore", "error:(from_layer|apply_train)")


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "# needs Paddle" in text])
def test_the_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    shutil.copytree(MODELS / "convnet/pir", tmp_path / "tests/models/convnet/pir")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for number, block in enumerate(blocks(PAGES[page], "python")):
        (source := tmp_path / f"block{number}.py").write_text(block, encoding="utf-8")  # Paddle exports from the source
        exec(compile(block, source, "exec"), names)
    assert "paddle" in names
