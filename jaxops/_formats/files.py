"""Finds a model's files from whatever the user points at, and opens them."""

import contextlib
import io
import os
import re
import tarfile
from collections.abc import Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import IO

from jaxops._formats import archives, damage
from jaxops._formats.checkpoint import pickles
from jaxops._formats.proto import DecodeError
from jaxops._graph.graph import printable

File = Path | archives.Member

GRAPH_SUFFIXES = (".json", ".pdmodel")  # the first is preferred
WEIGHTS_SUFFIX, INFO_SUFFIX = ".pdiparams", ".pdiparams.info"
OLD_GRAPHS, OLD_WEIGHTS = ("__model__", "model"), ("__params__", "params")
MAX_GRAPH_BYTES = 2**30
MAX_SETTINGS_BYTES = 2**24

_CHECKPOINT = (
    "is a training checkpoint, which holds no graph. Export its network with paddle.jit.save, "
    "or put it into an export with jaxops.load(export, checkpoint=...)"
)


def suffix(path: File) -> str:
    return path.suffix.lower()


def siblings(path: File, stem: str, ending: str) -> list[File]:
    """The files of this stem beside `path`, with the ending in any case. Lower case comes first."""
    named = (p for p in _children(path.parent) if p.name.startswith(stem) and p.name[len(stem) :].lower() == ending)
    found = sorted(named, key=lambda p: p.name, reverse=True) or [path.parent / (stem + ending)]  # if none may list it
    return [p for p in found if p.is_file()]


def find_graph(given: Path) -> File:
    """From a folder, an archive, a graph file, a weights file, or the prefix that was given to `paddle.jit.save`."""
    path = _entered(given)
    if path.is_file():
        if suffix(path) in GRAPH_SUFFIXES or path.name in OLD_GRAPHS:
            return path
        if suffix(path) in (".pdparams", ".pdopt", ".safetensors"):
            _reject_failed_download(path)
            raise ValueError(f"{path} {_CHECKPOINT}")
        if suffix(path) in (".zip", ".bz2", ".xz", ".7z"):
            _reject_failed_download(path)
            raise ValueError(f"{path} is an archive other than .tar or .tar.gz: unpack it, and load the folder")
        if path.name in OLD_WEIGHTS and (old := _old_graphs_in(path.parent)):
            return old[0]
    prefix = re.sub(r"(?i)(\.pdiparams)?(\.info)?$", "", path.name)
    named = [graph for s in GRAPH_SUFFIXES if prefix for graph in siblings(path, prefix, s)]
    graphs = _graphs_in(path) or named[:1] or _old_graphs_in(path)
    if len(graphs) == 1:
        return graphs[0]
    if graphs:
        raise ValueError(f"{path} holds several models; name one of: {', '.join(printable(g.name) for g in graphs)}")
    downloads = (p for p in _children(path) if suffix(p) in (*GRAPH_SUFFIXES, WEIGHTS_SUFFIX, ".pdparams"))
    for file in (path, *downloads):
        if file.is_file():
            _reject_failed_download(file)
    for file in _children(path) if path.is_dir() else siblings(path, prefix, ".pdparams"):
        if suffix(file) == ".pdparams" and file.is_file():
            raise ValueError(f"{file} {_CHECKPOINT}")
    inner = [printable(child.name) for child in _children(path) if _holds_model(child)]
    hint = f"; there are models in its folders {', '.join(inner)}" if inner else ""
    raise FileNotFoundError(f"no Paddle model at {path}: expected a .json, a .pdmodel or a __model__{hint}")


def _reject_failed_download(path: File) -> None:
    with path.open("rb") as file, blaming(path):
        damage.reject_failed_download(file.read(damage.START))


def _entered(path: Path) -> File:
    """A path may go on inside an archive. An archive alone stands for the one folder in it that has a model."""
    archive = next((p for p in (path, *path.parents) if suffix(p) in archives.SUFFIXES and p.is_file()), None)
    if archive is None:
        return path
    root = archives.open_archive(archive)
    if archive != path:
        return root / path.relative_to(archive).as_posix()
    folders = list(filter(_holds_model, root.all_folders()))
    if len(folders) > 1:
        raise ValueError(f"{path} holds several models; name one of: {', '.join(map(str, folders))}")
    trained = (folder for folder in root.all_folders() if any(suffix(c) == ".pdparams" for c in _children(folder)))
    return folders[0] if folders else next(trained, root)


def _children(folder: File) -> list[File]:
    """Without the `._` files that macOS adds to archives."""
    if not folder.is_dir() or (isinstance(folder, Path) and not os.access(folder, os.R_OK)):
        return []
    children: list[File] = [child for child in folder.iterdir() if not child.name.startswith("._")]
    return sorted(children, key=lambda child: child.name)


def _holds_model(folder: File) -> bool:
    return bool(_graphs_in(folder) or _old_graphs_in(folder))


def _old_graphs_in(folder: File) -> list[File]:
    return [child for child in _children(folder) if child.name in OLD_GRAPHS and child.is_file()]


def _graphs_in(folder: File) -> list[File]:
    """One for each model. Folders also hold other JSON."""
    graphs: dict[str, File] = {}
    for ending in GRAPH_SUFFIXES:
        for path in _children(folder):
            if suffix(path) == ending and path.is_file() and _may_be_graph(path):
                graphs.setdefault(path.stem, path)
    return list(graphs.values())


def _may_be_graph(path: File) -> bool:
    if suffix(path) == ".pdmodel":
        return True
    with path.open("rb") as file, blaming(path):
        if b'"base_code"' in file.read(256):
            return True
    # A damaged graph beside its weights should get its own message, unless the other format can serve.
    return find_weights(path) is not None and not siblings(path, path.stem, ".pdmodel")


def find_weights(graph: File) -> File | None:
    """The one file that has all the weights. Without it, each weight has a file of its own."""
    if graph.name not in OLD_GRAPHS:
        return next(iter(siblings(graph, graph.stem, WEIGHTS_SUFFIX)), None)
    names = OLD_WEIGHTS if graph.name == OLD_GRAPHS[0] else OLD_WEIGHTS[::-1]
    return next((path for name in names if (path := graph.parent / name).is_file()), None)


def find_weight(graph: File, name: str) -> File:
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


def find_settings(graph: File) -> list[File]:
    """What Paddle's toolkits keep beside a model, such as `inference.yml`."""
    wanted = (p for p in _children(graph.parent) if suffix(p) in (".yml", ".yaml") or p.name.lower() == "config.json")
    readable = (p for p in wanted if p.is_file() and (not isinstance(p, Path) or os.access(p, os.R_OK)))
    return [path for path in readable if path.name != graph.name and archives.stays_inside(path.name)]


def read_settings(graph: File) -> dict[str, bytes]:
    settings, room = {}, MAX_SETTINGS_BYTES
    for path in find_settings(graph):
        with path.open("rb") as file, blaming(path):
            if (size := size_of(file)) <= room:
                settings[path.name], room = file.read(), room - size
    return settings


def read_info(graph: File) -> bytes | None:
    """The `.pdiparams.info` that Paddle writes beside a `.pdmodel`."""
    for path in siblings(graph, graph.stem, INFO_SUFFIX):
        if not isinstance(path, Path) or os.access(path, os.R_OK):
            with path.open("rb") as file, blaming(path):
                return file.read() if size_of(file) <= MAX_SETTINGS_BYTES else None
    return None


def structured_names(info: bytes, title: str) -> dict[str, str]:
    """Each variable's key in the `state_dict` of the layer that was exported."""
    with blaming(title):
        damage.reject_failed_download(info[: damage.START])
        variables = pickles.load(io.BytesIO(info), len(info))
        names = {name: facts.get("structured_name") for name, facts in variables.items()}
        return {name: key for name, key in names.items() if isinstance(key, str)}


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size


@contextlib.contextmanager
def reading(path: File) -> Iterator[IO[bytes]]:
    """Open a model file. Whatever is wrong with its contents becomes a ValueError that names it."""
    with path.open("rb") as file, blaming(path):
        start = file.read(damage.START)
        damage.reject_failed_download(start)
        if start[:1] == b"\x80" and start[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
            raise ValueError(f"it is a pickle, so it probably {_CHECKPOINT}")
        file.seek(0)
        yield file


@contextlib.contextmanager
def blaming(path: File | str) -> Iterator[None]:
    with damage.naming_the_file(path):
        try:
            yield
        except (DecodeError, JSONDecodeError, UnicodeError, tarfile.TarError, EOFError, DeprecationWarning) as error:
            raise ValueError(f"it is truncated or damaged ({printable(error)})") from error
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        except (LookupError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"it is damaged ({printable(repr(error))})") from error
