"""Replaces files so that a failure leaves what was there."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def write(path: Path, pieces: Iterable[Any]) -> None:
    """One file that the user has named. A link is followed, and a pipe or a device is written into."""
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            stream.writelines(pieces)
    else:
        target = Path(os.path.realpath(path))
        replace(target.parent, {target.name: pieces})


def replace(folder: Path, contents: Mapping[str, Iterable[Any] | None]) -> None:
    """Write each named file from its pieces, or with None remove it. If anything fails, nothing changes."""
    for path in map(folder.joinpath, contents):
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise FileExistsError(f"{path} is a link or a special file, which is never replaced; remove it first")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as temporary:
        staged, kept = Path(temporary, "new"), Path(temporary, "kept")
        staged.mkdir()
        kept.mkdir()
        for name, pieces in contents.items():
            if pieces is not None:
                _stage(staged / name, pieces, folder / name)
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


def _stage(path: Path, pieces: Iterable[Any], replaced: Path) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
    if replaced.exists():
        shutil.copymode(replaced, path)
