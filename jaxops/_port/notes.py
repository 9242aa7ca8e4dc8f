"""Writes notes into ported text as comments, and finds them again."""

import bisect
import io
import tokenize
from collections.abc import Iterable
from typing import NamedTuple

MARK = "# jaxops: "


class Finding(NamedTuple):
    line: int
    text: str


class Text:
    def __init__(self, code: str) -> None:
        self.lines = io.StringIO(code, newline="").readlines()
        tokens = list(tokenize.generate_tokens(io.StringIO(code, newline=None).readline))
        # A comment cannot go inside a string, or after a backslash.
        self._ends = [token.start[0] for token in tokens if token.type in (tokenize.NL, tokenize.NEWLINE)]
        comments = (token for token in tokens if token.type == tokenize.COMMENT and MARK in token.string)
        self.notes = [Finding(token.start[0], token.string.partition(MARK)[2]) for token in comments]

    def line_for_note(self, line: int) -> int:
        return self._ends[min(bisect.bisect_left(self._ends, line), len(self._ends) - 1)]

    def with_notes(self, notes: Iterable[Finding]) -> str:
        lines, noted = list(self.lines), {note.line for note in self.notes}
        for line, text in ((self.line_for_note(note.line), note.text) for note in notes):
            code = lines[line - 1].rstrip("\r\n")
            if not (line in noted and text in code):
                lines[line - 1] = code + ("; " if line in noted else f"  {MARK}") + text + lines[line - 1][len(code) :]
                noted.add(line)
        return "".join(lines)
