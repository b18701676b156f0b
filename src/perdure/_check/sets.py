"""Iteration over a set, whose order differs from one process to the next."""

import ast
import asyncio
from collections.abc import Iterator

from perdure._check.findings import Finding, at
from perdure._check.source import quoted
from perdure._check.values import Function, among, has_type, is_a
from perdure._model.steps import Step
from perdure._model.workflows import Workflow

_KEEP_ORDER = (list, tuple, enumerate, zip, map, iter)
_IGNORE_ORDER = (sorted, set, frozenset, sum, min, max, any, all, len, bool, dict, print)
_SET_METHODS = {"update", "union", "intersection", "difference", "issubset", "issuperset", "isdisjoint"}


def check_sets(function: Function) -> Iterator[Finding]:
    for node in function.nodes:
        if isinstance(node, ast.expr) and _order_matters(function, node) and _is_set_of_data(function, node):
            name = quoted(node)
            problem = f"{name} is a set, and another worker would go through it in another order. Use sorted({name})."
            yield at(function, node, "PD309", problem)


def _is_set_of_data(function: Function, node: ast.expr) -> bool:
    """A run's tasks hash by the order of their creation, so a set that may hold them is safe."""
    if not has_type(function.value(node), set | frozenset):
        return False
    origin = function.origin(node)
    if isinstance(parameter := function.binding(origin), ast.arg) and parameter.annotation:
        return not any(word in ast.unparse(parameter.annotation) for word in ("Task", "Future"))
    return isinstance(origin, ast.Name | ast.Attribute | ast.Await) or not any(
        among(callee, asyncio.ensure_future, asyncio.wait) or quoted(call.func).endswith("create_task")
        for call, callee in function.calls
    )


def _order_matters(function: Function, node: ast.expr) -> bool:
    """Whether this expression is gone through in a way that shows its order."""
    match parent := function.parent(node):
        case ast.For(iter=source) if source is node:
            return any(_shows_order(function, each) for statement in parent.body for each in ast.walk(statement))
        case ast.comprehension(iter=source) if source is node:
            whole = function.parent(parent)
            if any(isinstance(each, ast.Await) for each in ast.walk(whole) if each is not node):
                return True
            return isinstance(whole, ast.ListComp | ast.GeneratorExp) and not _is_reordered(function, whole)
        case ast.Starred() if isinstance(taker := function.parent(parent), ast.Call):
            return among(function.value(taker.func), asyncio.gather)
        case ast.Call(func=ast.Attribute(value=ast.Constant(), attr="join")):
            return node in parent.args
        case ast.Call() if node in parent.args and among(function.value(parent.func), *_KEEP_ORDER):
            return not _is_reordered(function, parent)
    return False


def _shows_order(function: Function, node: ast.AST) -> bool:
    match node:
        case ast.Await() | ast.Yield():
            return True
        case ast.Call(func=ast.Attribute(value=ast.Name() as items, attr="append" | "extend")):
            return not _is_sorted_later(function, function.binding(items))
    return isinstance(node, ast.Call) and is_a(function.value(node.func), Step | Workflow)


def _is_reordered(function: Function, node: ast.expr) -> bool:
    """Whether what takes this sequence makes its order irrelevant."""
    match parent := function.parent(node):
        case ast.Call(func=func) if node in parent.args:
            callee = function.value(func)
            if among(callee, *_IGNORE_ORDER) or getattr(func, "attr", "") in _SET_METHODS:
                return True
            if among(callee, *_KEEP_ORDER):
                return _is_reordered(function, parent)
            return getattr(func, "attr", quoted(func)) in ("Counter", "fsum", "info", "debug", "warning", "error")
        case ast.For() | ast.comprehension():
            return not _order_matters(function, node)
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            return _is_sorted_later(function, target)
    return isinstance(parent, ast.Compare | ast.If)


def _is_sorted_later(function: Function, target: ast.AST | None) -> bool:
    for use in function.uses(target) if target else ():
        match function.parent(use):
            case ast.Attribute(attr="sort"):
                return True
            case ast.Call(func=func) if among(function.value(func), sorted, set, frozenset, sum, min, max):
                return True
    return False
