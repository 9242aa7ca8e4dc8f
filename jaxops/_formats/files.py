"""Finds a model's files from whatever the user points at, and replaces them safely."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from json import JSONDecodeError
from pathlib import Path
from typing import Any, BinaryIO

from jaxops._formats.proto import DecodeError
from jaxops._graph.graph import printable

GRAPH_SUFFIXES = (".json", ".pdmodel")  # the first is preferred
WEIGHTS_SUFFIX = ".pdiparams"
MAX_GRAPH_BYTES = 2**30

_CHECKPOINT = (
    "is a training checkpoint, which holds no graph and is never opened here. "
    "Load it into its network in Paddle, and export that with paddle.jit.save"
)


def beside(prefix: Path, suffix: str) -> Path:
    return prefix.with_name(prefix.name + suffix)


def find_graph(path: Path) -> Path:
    """From a folder, a graph file, a weights file, or the prefix that was given to `paddle.jit.save`."""
    if path.is_file():
        if path.suffix in GRAPH_SUFFIXES:
            return path
        if path.suffix in (".pdparams", ".pdopt"):
            raise ValueError(f"{path} {_CHECKPOINT}")
        if path.suffix in (".tar", ".tgz", ".gz", ".zip"):
            raise ValueError(f"{path} is an archive: unpack it, and load the folder")
    prefix = path.parent / path.name.removesuffix(".info").removesuffix(WEIGHTS_SUFFIX)
    graphs = _graphs_in(path) if path.is_dir() else []
    graphs = graphs or [g for s in GRAPH_SUFFIXES if prefix.name and (g := beside(prefix, s)).is_file()][:1]
    if len(graphs) == 1:
        return graphs[0]
    if graphs:
        raise ValueError(f"{path} holds several models; name one of: {', '.join(g.name for g in graphs)}")
    checkpoints = sorted(path.glob("*.pdparams")) if path.is_dir() else [beside(prefix, ".pdparams")]
    if checkpoints and checkpoints[0].is_file():
        raise ValueError(f"{checkpoints[0]} {_CHECKPOINT}")
    inner = [graph.parent.name for child in sorted(path.glob("*/")) for graph in _graphs_in(child)]
    hint = f"; there are models in its folders {', '.join(inner)}" if inner else ""
    raise FileNotFoundError(f"no Paddle model at {path}: expected a .json or .pdmodel beside a .pdiparams{hint}")


def _graphs_in(folder: Path) -> list[Path]:
    """One for each model. Folders also hold other JSON, and the `._` files that macOS adds to archives."""
    graphs: dict[str, Path] = {}
    for suffix in GRAPH_SUFFIXES:
        for path in sorted(folder.glob(f"*{suffix}")):
            if path.is_file() and not path.name.startswith("._") and _may_be_graph(path):
                graphs.setdefault(path.stem, path)
    return list(graphs.values())


def _may_be_graph(path: Path) -> bool:
    if path.suffix == ".pdmodel":
        return True
    with path.open("rb") as file:
        if b'"base_code"' in file.read(256):
            return True
    # A damaged graph beside its weights should get its own message, unless the other format can serve.
    return path.with_suffix(WEIGHTS_SUFFIX).exists() and not path.with_suffix(".pdmodel").exists()


@contextlib.contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Open a model file. Whatever is wrong with its contents becomes a ValueError that names it."""
    with path.open("rb") as file:
        try:
            start = file.read(64)
            if start.startswith(b"version https://git-lfs"):
                raise ValueError("it is a Git LFS pointer, not the data; run `git lfs pull`")
            if start[:1] == b"\x80" and start[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
                raise ValueError(f"it is a pickle, so it probably {_CHECKPOINT}")
            file.seek(0)
            yield file
        except (DecodeError, JSONDecodeError, UnicodeError) as error:
            raise ValueError(f"cannot read {path}: it is truncated or damaged ({printable(error)})") from error
        except RecursionError:
            raise ValueError(f"cannot read {path}: it is nested too deeply") from None
        except (LookupError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"cannot read {path}: it is damaged ({printable(repr(error))})") from error
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from error


def replace(folder: Path, contents: Mapping[str, Sequence[Any] | None]) -> None:
    """Write each named file from its pieces, or with None remove it. If anything fails, nothing changes."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as temporary:
        staged, kept = Path(temporary), Path(temporary, "kept")
        kept.mkdir()
        for name, pieces in contents.items():
            if pieces is not None:
                with (staged / name).open("wb") as file:
                    file.writelines(pieces)
                    file.flush()
                    os.fsync(file.fileno())
            if len(contents) > 1 and (folder / name).exists():  # one rename alone is atomic
                shutil.copy2(folder / name, kept / name)
        touched = []
        try:
            for name, pieces in contents.items():
                touched.append(name)
                if pieces is None:
                    (folder / name).unlink()
                else:
                    os.replace(staged / name, folder / name)
        except BaseException:
            for name in touched if len(contents) > 1 else ():
                if (kept / name).exists():
                    shutil.move(kept / name, folder / name)
                else:
                    (folder / name).unlink(missing_ok=True)
            raise
