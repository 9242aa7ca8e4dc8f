"""Shows a `.tar`, compressed with gzip or not, as a folder. Nothing is written to disk, and no link is followed."""

import gzip
import io
import os
import tarfile
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from jaxops._formats import damage
from jaxops._graph.graph import printable

SUFFIXES = (".tar", ".tgz", ".gz")
MAX_MEMBERS = 100_000
MAX_DEPTH = 32
# A compressed archive is held in memory. Weights hardly shrink, so only graphs need the allowance.
MAX_EXPANSION, ALLOWANCE = 20, 2**28


@dataclass(frozen=True)
class Member:
    """A file or a folder in an archive, with the part of `Path` that finding a model needs."""

    archive: Path
    tar: tarfile.TarFile
    files: dict[tuple[str, ...], tarfile.TarInfo]
    folders: dict[tuple[str, ...], set[str]]
    parts: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(self.archive.joinpath(*map(printable, self.parts)))

    def __truediv__(self, name: str) -> "Member":
        return replace(self, parts=self.parts + PurePosixPath(name).parts)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def parent(self) -> "Member":
        return replace(self, parts=self.parts[:-1])

    def is_file(self) -> bool:
        return self.parts in self.files

    def is_dir(self) -> bool:
        return self.parts in self.folders

    def iterdir(self) -> Iterator["Member"]:
        return (self / name for name in self.folders[self.parts])

    def all_folders(self) -> Iterator["Member"]:
        return (replace(self, parts=parts) for parts in sorted(self.folders))

    def open(self, mode: str) -> IO[bytes]:
        file = self.tar.extractfile(self.files[self.parts])
        assert file is not None
        return file


def stays_inside(name: str) -> bool:
    """Whether a name from a file, taken as a path, lies within its folder on any system."""
    parts = name.replace("\\", "/").split("/")
    return bool(parts[0]) and ".." not in parts and "\0" not in name and name[1:2] != ":"


def open_archive(path: Path) -> Member:
    with damage.naming_the_file(path):
        try:
            return _listed(path, _contents(path))
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, OverflowError, RecursionError) as error:
            raise ValueError(f"it is truncated, or no tar archive ({printable(error)})") from error


def _contents(path: Path) -> IO[bytes]:
    """The plain archive, as a stream on which a read of any size costs no more than the stream holds."""
    plain: IO[bytes] = _Bounded(path)
    if plain.read(2) == b"\x1f\x8b":
        plain, limit = io.BytesIO(), ALLOWANCE + MAX_EXPANSION * path.stat().st_size
        with gzip.open(path) as compressed:
            while chunk := compressed.read(2**20):
                if plain.tell() + plain.write(chunk) > limit:
                    raise ValueError(f"it unpacks to more than {limit} bytes, the limit for its size")
    plain.seek(0)
    if not (start := plain.read(damage.START)):
        raise ValueError("it is empty")
    damage.reject_failed_download(start)
    plain.seek(0)
    return plain


class _Bounded(io.BufferedReader):
    """A file that stays open while any member refers to it. Python's own allocates whatever `read` is asked for."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        super().__init__(io.FileIO(descriptor, closefd=False))
        self.size = os.fstat(descriptor).st_size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(self.size if size is None or size < 0 else min(size, self.size))

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        if not 0 <= position <= self.size:
            raise EOFError("a member lies outside the file")
        return super().seek(position, whence)


def _listed(path: Path, contents: Any) -> Member:
    root = Member(path, tarfile.TarFile(fileobj=contents), {}, {(): set()})
    for count, member in enumerate(root.tar):
        parts = PurePosixPath(member.name).parts
        if count == MAX_MEMBERS or len(parts) > MAX_DEPTH:
            raise ValueError(f"it has more than {MAX_MEMBERS} members, or folders more than {MAX_DEPTH} deep")
        if member.name and not stays_inside(member.name):
            raise ValueError(f"the name of its member {printable(member.name)} leads outside it")
        if member.isreg() and not member.issparse() and parts:
            root.files[parts] = member
            for depth, name in enumerate(parts):
                root.folders.setdefault(parts[:depth], set()).add(name)
    return root
