"""Source files and functions as syntax trees, and which statement gives a local name its value."""

from __future__ import annotations

import ast
import io
import tokenize
import warnings
from collections.abc import Iterator
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from types import CodeType

Def = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Scope = Def | Comprehension | ast.ClassDef


class Source:
    """One file."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.text = decode_source(Path(file).read_bytes())
        self.lines = self.text.split("\n")
        with warnings.catch_warnings(action="ignore"):  # importing the file has shown them already
            self.tree = ast.parse(self.text, file)
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._bindings: dict[ast.AST, dict[str, list[ast.AST]]] = {}

    @cached_property
    def comments(self) -> dict[int, str]:
        tokens = tokenize.generate_tokens(io.StringIO(self.text).readline)
        return {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}

    def column(self, line: int, offset: int | None) -> int:
        """Counted in characters from 1, where the tree counts bytes from 0. With no offset, where the code begins."""
        text = self.lines[line - 1] if 0 < line <= len(self.lines) else ""
        return 1 + (len(text) - len(text.lstrip()) if offset is None else len(text.encode()[:offset].decode()))

    def definition(self, code: CodeType) -> Def | None:
        found = [
            node
            for node in self.parents
            if isinstance(node, Def)
            and getattr(node, "name", "<lambda>") == code.co_name
            and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
        ]
        return found[0] if len(found) == 1 else None

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def bindings(self, name: ast.Name, top: Def) -> list[ast.AST]:
        """What binds this name in the nearest scope that has it, looking no further out than `top`."""
        for scope in self.ancestors(name):
            if isinstance(scope, _Scope) and (found := self._bound_in(scope).get(name.id)):
                return found
            if scope is top:
                break
        return []

    def _bound_in(self, scope: ast.AST) -> dict[str, list[ast.AST]]:
        if scope not in self._bindings:
            bound = self._bindings[scope] = {}
            for node in ast.walk(scope):
                if isinstance(node, ast.Nonlocal | ast.Global):
                    for name in node.names:
                        bound.setdefault(name, []).append(node)
                elif node is not scope and (name := _name_bound_by(node)) and self._scope_of(node) is scope:
                    bound.setdefault(name, []).append(node)
        return self._bindings[scope]

    def _scope_of(self, node: ast.AST) -> ast.AST | None:
        leaks = isinstance(self.parents[node], ast.NamedExpr)  # `:=` binds outside of a comprehension
        return next((each for each in self.ancestors(node) if isinstance(each, Def if leaks else _Scope)), None)


def _name_bound_by(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
            return name
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name or ""
    return ""


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """What a call passes for one parameter, if that can be seen."""
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    if position is None or position >= len(call.args):
        return None
    return None if any(isinstance(each, ast.Starred) for each in call.args[: position + 1]) else call.args[position]


def unpacks(call: ast.Call) -> bool:
    return any(isinstance(each, ast.Starred) for each in call.args) or any(each.arg is None for each in call.keywords)


def quoted(node: ast.AST) -> str:
    text = ast.unparse(node)
    return text if len(text) <= 60 else f"{text[:57]}..."
