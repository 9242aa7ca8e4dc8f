"""Finds a model's files from whatever the user points at, and opens them."""

import contextlib
import os
import tarfile
from collections.abc import Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import IO

from jaxops._formats import archives
from jaxops._formats.proto import DecodeError
from jaxops._graph.graph import printable

Entry = Path | archives.Member

GRAPH_SUFFIXES = (".json", ".pdmodel")  # the first is preferred
WEIGHTS_SUFFIX = ".pdiparams"
OLD_GRAPHS, OLD_WEIGHTS = ("__model__", "model"), ("__params__", "params")
MAX_GRAPH_BYTES = 2**30
MAX_SETTINGS_BYTES = 2**24

_CHECKPOINT = (
    "is a training checkpoint, which holds no graph. Export its network with paddle.jit.save, "
    "or put it into an export with jaxops.load(export, checkpoint=...)"
)


def find_graph(given: Path) -> Entry:
    """From a folder, an archive, a graph file, a weights file, or the prefix that was given to `paddle.jit.save`."""
    path = _entered(given)
    if path.is_file():
        if path.suffix in GRAPH_SUFFIXES or path.name in OLD_GRAPHS:
            return path
        if path.suffix in (".pdparams", ".pdopt"):
            raise ValueError(f"{path} {_CHECKPOINT}")
        if path.suffix in (".zip", ".bz2", ".xz", ".7z"):
            raise ValueError(f"{path} is an archive other than .tar or .tar.gz: unpack it, and load the folder")
        if path.name in OLD_WEIGHTS and (old := _old_graphs_in(path.parent)):
            return old[0]
    prefix = path.name.removesuffix(".info").removesuffix(WEIGHTS_SUFFIX)
    named = [graph for s in GRAPH_SUFFIXES if prefix and (graph := path.parent / (prefix + s)).is_file()]
    graphs = _graphs_in(path) or named[:1] or _old_graphs_in(path)
    if len(graphs) == 1:
        return graphs[0]
    if graphs:
        raise ValueError(f"{path} holds several models; name one of: {', '.join(printable(g.name) for g in graphs)}")
    for file in _children(path) if path.is_dir() else [path.parent / f"{prefix}.pdparams"]:
        if file.suffix == ".pdparams" and file.is_file():
            raise ValueError(f"{file} {_CHECKPOINT}")
    inner = [printable(child.name) for child in _children(path) if _holds_model(child)]
    hint = f"; there are models in its folders {', '.join(inner)}" if inner else ""
    raise FileNotFoundError(f"no Paddle model at {path}: expected a .json, a .pdmodel or a __model__{hint}")


def _entered(path: Path) -> Entry:
    """A path may go on inside an archive. An archive alone stands for the one folder in it that has a model."""
    archive = next((p for p in (path, *path.parents) if p.suffix in archives.SUFFIXES and p.is_file()), None)
    if archive is None:
        return path
    root = archives.opened(archive)
    if archive != path:
        return root / path.relative_to(archive).as_posix()
    folders = list(filter(_holds_model, root.all_folders()))
    if len(folders) > 1:
        raise ValueError(f"{path} holds several models; name one of: {', '.join(map(str, folders))}")
    trained = (folder for folder in root.all_folders() if any(c.suffix == ".pdparams" for c in _children(folder)))
    return folders[0] if folders else next(trained, root)


def _children(folder: Entry) -> list[Entry]:
    """Without the `._` files that macOS adds to archives."""
    if not folder.is_dir() or (isinstance(folder, Path) and not os.access(folder, os.R_OK)):
        return []
    children: list[Entry] = [child for child in folder.iterdir() if not child.name.startswith("._")]
    return sorted(children, key=lambda child: child.name)


def _holds_model(folder: Entry) -> bool:
    return bool(_graphs_in(folder) or _old_graphs_in(folder))


def _old_graphs_in(folder: Entry) -> list[Entry]:
    return [child for child in _children(folder) if child.name in OLD_GRAPHS and child.is_file()]


def _graphs_in(folder: Entry) -> list[Entry]:
    """One for each model. Folders also hold other JSON."""
    graphs: dict[str, Entry] = {}
    for suffix in GRAPH_SUFFIXES:
        for path in _children(folder):
            if path.suffix == suffix and path.is_file() and _may_be_graph(path):
                graphs.setdefault(path.stem, path)
    return list(graphs.values())


def _may_be_graph(path: Entry) -> bool:
    if path.suffix == ".pdmodel":
        return True
    with path.open("rb") as file:
        if b'"base_code"' in file.read(256):
            return True
    # A damaged graph beside its weights should get its own message, unless the other format can serve.
    return find_weights(path) is not None and not (path.parent / f"{path.stem}.pdmodel").is_file()


def find_weights(graph: Entry) -> Entry | None:
    """The one file that has all the weights. Without it, each weight has a file of its own."""
    names = [graph.stem + WEIGHTS_SUFFIX]
    if graph.name in OLD_GRAPHS:
        names = list(OLD_WEIGHTS if graph.name == OLD_GRAPHS[0] else reversed(OLD_WEIGHTS))
    return next((path for name in names if (path := graph.parent / name).is_file()), None)


def find_weight(graph: Entry, name: str) -> Entry:
    """A weight's own file. This is the only place where a name from a graph becomes a path."""
    folder = graph.parent
    inside = archives.stays_inside(name) and len(name.encode(errors="replace")) < 256 and name.isprintable()
    if not inside or (isinstance(folder, Path) and not (folder / name).resolve().is_relative_to(folder.resolve())):
        raise ValueError(f"{graph} has a weight {printable(name)}, whose name leads outside its folder")
    if not (folder / name).is_file():
        whole = OLD_WEIGHTS[OLD_GRAPHS.index(graph.name)] if graph.name in OLD_GRAPHS else graph.stem + WEIGHTS_SUFFIX
        raise FileNotFoundError(
            f"{graph} needs its weights beside it, as {printable(whole)} or one file for each, "
            f"and there is no {printable(name)}"
        )
    return folder / name


def find_settings(graph: Entry) -> list[Entry]:
    """What Paddle's toolkits keep beside a model, such as `inference.yml`."""
    wanted = (p for p in _children(graph.parent) if p.suffix in (".yml", ".yaml") or p.name == "config.json")
    readable = (p for p in wanted if p.is_file() and (not isinstance(p, Path) or os.access(p, os.R_OK)))
    return [path for path in readable if path.name != graph.name and archives.stays_inside(path.name)]


def read_settings(graph: Entry) -> dict[str, bytes]:
    settings, room = {}, MAX_SETTINGS_BYTES
    for path in find_settings(graph):
        with path.open("rb") as file:
            if (size := size_of(file)) <= room:
                settings[path.name], room = file.read(), room - size
    return settings


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size


@contextlib.contextmanager
def reading(path: Entry) -> Iterator[IO[bytes]]:
    """Open a model file. Whatever is wrong with its contents becomes a ValueError that names it."""
    with path.open("rb") as file, blaming(path):
        start = file.read(64)
        if start.startswith(b"version https://git-lfs"):
            raise ValueError("it is a Git LFS pointer, not the data; run `git lfs pull`")
        if start[:1] == b"\x80" and start[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
            raise ValueError(f"it is a pickle, so it probably {_CHECKPOINT}")
        file.seek(0)
        yield file


@contextlib.contextmanager
def blaming(path: Entry) -> Iterator[None]:
    try:
        yield
    except (DecodeError, JSONDecodeError, UnicodeError, tarfile.TarError, EOFError) as error:
        raise ValueError(f"cannot read {path}: it is truncated or damaged ({printable(error)})") from error
    except RecursionError:
        raise ValueError(f"cannot read {path}: it is nested too deeply") from None
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"cannot read {path}: it is damaged ({printable(repr(error))})") from error
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
