"""A file keeps the meaning that its writer gave each op. The values are those that each release computed."""

import pytest

from jaxops._formats import proto
from tests.helpers import RECORDED, assert_close, grouped, numbered
from tests.programs import comparing

EXPORTS = grouped(RECORDED / "releases.npz")


@pytest.mark.parametrize("name", comparing.names(EXPORTS))
def test_halves_and_thresholds_are_as_the_writer_had_them(tmp_path, name):
    model, io = comparing.loaded(EXPORTS, name, tmp_path), EXPORTS[name]
    assert_close(model.apply(model.params, *numbered(io, "x")), numbered(io, "y"))


@pytest.mark.parametrize(("name", "stamp"), [("3.2.2/legacy", 2004002), ("3.0.0/legacy", 0), ("2.6.2/legacy", 0)])
def test_a_misleading_stamp_is_seen_through(tmp_path, name, stamp):
    files = EXPORTS[f"{name}/files"]
    program = proto.Program.FromString(bytes(files["inference.pdmodel"]))
    program.version.number = stamp
    model = comparing.loaded({"m/files": files | {"inference.pdmodel": program.SerializeToString()}}, "m", tmp_path)
    assert_close(model.apply(model.params, *numbered(EXPORTS[name], "x")), numbered(EXPORTS[name], "y"))
