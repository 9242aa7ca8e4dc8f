"""Says what is wrong with a file, in the same words for every format."""

import contextlib
import re
from collections.abc import Iterator

from jaxops.errors import UnreadableFileError

START = 1024  # enough bytes to tell what a file is

_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<[a-zA-Z!?][^\0]*")


@contextlib.contextmanager
def naming_the_file(path: object) -> Iterator[None]:
    """Puts the file's name to a reader's complaint."""
    try:
        yield
    except ValueError as error:
        raise UnreadableFileError(f"cannot read {path}: {error}") from error


def reject_failed_download(start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, not the data; run `git lfs pull`")
    if _WEB_PAGE.fullmatch(start):
        raise ValueError("it is a web page, not the data; download the file again, from its direct link")
