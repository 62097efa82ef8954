"""Turns an instruction of a code object into a place in the source."""

import functools
import itertools
import linecache
import os
import sys
from types import CodeType
from typing import NamedTuple

_PACKAGE = os.path.dirname(__file__) + os.sep


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    column: int
    end_column: int
    text: str
    asks_for_check: bool = False


def is_own(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


@functools.lru_cache(maxsize=4096)
def _frame(code: CodeType, file: str, instruction: int) -> Frame:
    line = next((n for _, end, n in code.co_lines() if instruction < end), None) or 0
    column = end_column = 0
    function = code.co_name
    if sys.version_info >= (3, 11):
        function = code.co_qualname
        positions = itertools.islice(code.co_positions(), max(instruction, 0) // 2, None)
        _, last_line, start, end = next(positions)
        column = 0 if start is None else start + 1
        end_column = end + 1 if end is not None and last_line == line else 0
    return Frame(file, line, function, column, end_column, linecache.getline(file, line).rstrip())


def frame_at(code: CodeType, instruction: int) -> Frame:
    # Equal code objects can come from different files.
    return _frame(code, code.co_filename, instruction)
