"""The manual: its generated pages are current, its code runs, and its links lead somewhere."""

import re
import shutil
import textwrap

import pytest

from docs import generate
from jaxops._base import declare
from jaxops._port.source import port
from tests.helpers import MODELS, ROOT

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md")))
}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", generate.PAGES)
def test_a_generated_page_is_current(page):
    assert PAGES[f"docs/{page}"] == generate.PAGES[page]()


# tests/model/test_frameworks.py runs the page on fine-tuning, and checks what it trains.
@pytest.mark.parametrize("page", [p for p, text in PAGES.items() if blocks(text, "python") and "fine-tuning" not in p])
def test_the_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    shutil.copytree(MODELS / "convnet/pir", tmp_path / "tests/models/convnet/pir")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(declare, "DECLARED", {})  # one page declares an op
    names = {}
    for block in blocks(PAGES[page], "python"):
        if not block.startswith("# needs Paddle"):  # tests/paddle/test_docs.py runs those too
            exec(textwrap.dedent(block), names)
    assert names.keys() > {"__builtins__"}


@pytest.mark.parametrize("page", ["README.md", "docs/errors.md"])
def test_the_first_block_prints_what_the_page_shows(page, capsys):
    exec(blocks(PAGES[page], "python")[0], {})
    assert capsys.readouterr().out == blocks(PAGES[page], "text")[0]


def test_the_ported_loss_is_what_the_tool_writes():
    before, after = blocks(PAGES["docs/porting.md"], "python")[:2]
    assert port(before.removeprefix("# needs Paddle\n").encode(), "loss.py").data.decode() == after


def test_links_lead_to_files_and_headings():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT / page).parent / target if target else ROOT / page
            assert path.exists(), f"{page}: {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings], (
                anchor
            )
