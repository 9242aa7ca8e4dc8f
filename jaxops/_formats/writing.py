"""Replaces files so that a failure leaves what was there."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def write(path: Path, chunks: Iterable[Any]) -> None:
    """One file that the user has named. A link is followed, and a pipe or a device is written into."""
    with _naming(path):
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                stream.writelines(chunks)
        else:
            target = Path(os.path.realpath(path))
            replace(target.parent, {target.name: chunks})


def replace(folder: Path, contents: Mapping[str, Iterable[Any] | None]) -> None:
    """Write each named file from its chunks, or with None remove it. If anything fails, nothing changes."""
    for name in contents:
        _require_replaceable(folder / name)
    with _naming(folder):
        if folder.is_file():
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        folder.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=".saving-", dir=folder)
    with temporary:
        staged, kept = Path(temporary.name, "new"), Path(temporary.name, "kept")
        for name, chunks in contents.items():
            with _naming(folder / name):
                staged.mkdir(exist_ok=True)
                kept.mkdir(exist_ok=True)
                if chunks is not None:
                    _stage(staged / name, chunks, folder / name)
                if len(contents) > 1 and (folder / name).exists():  # one rename alone is atomic
                    shutil.copy2(folder / name, kept / name)
        touched = []
        try:
            for name, chunks in contents.items():
                touched.append(name)
                with _naming(folder / name):
                    if chunks is None:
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


def _require_replaceable(path: Path) -> None:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise FileExistsError(f"{path} is a link or a special file, which is never replaced; remove it first")
    # A rename asks only the folder for permission. Root has access to any file, so its mode counts too.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & _WRITABLE):
        raise PermissionError(errno.EACCES, "The file is write-protected", str(path))


@contextlib.contextmanager
def _naming(target: Path) -> Iterator[None]:
    """The system's error would name a temporary file, or none."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, str(target)) from error


def _stage(path: Path, chunks: Iterable[Any], replaced: Path) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())
    if replaced.exists():
        shutil.copymode(replaced, path)
