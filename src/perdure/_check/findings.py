"""What the checker finds, and the comment that silences it."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

from perdure._check.project import Project
from perdure._check.source import Source
from perdure._check.values import Function

_IGNORE = re.compile(r"#\s*perdure\s*:\s*ignore\s*\[([^\]]*)\]", re.IGNORECASE)


class Finding(NamedTuple):
    file: str
    line: int
    column: int
    code: str
    message: str


def at(function: Function, node: ast.expr | ast.stmt | ast.arg, code: str, message: str) -> Finding:
    source = function.source
    return Finding(source.file, node.lineno, source.column(node.lineno, node.col_offset), code, message)


def on_line(project: Project, file: str, line: int, code: str, message: str) -> Finding:
    source = project.source(file)
    return Finding(file, line, source.column(line, None) if source else 1, code, message)


def is_silenced(finding: Finding, source: Source | None) -> bool:
    comment = source.comments.get(finding.line, "") if source else ""
    return any(finding.code in re.split(r"[\s,]+", codes.upper()) for codes in _IGNORE.findall(comment))


def shown(file: str) -> str:
    """A path as short as the current directory allows."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file
