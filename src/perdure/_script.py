"""`perdure.run`: a client and a worker in one call."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

from perdure._client.client import Client
from perdure._model.limits import Key
from perdure._model.refusals import not_while_checking
from perdure._model.steps import Step
from perdure._model.workflows import Workflow, WorkflowCall, taken
from perdure._worker.worker import Worker

R = TypeVar("R")

_LEASE = 3  # seconds; short, because a script that is run again after a crash waits this long


def run(call: WorkflowCall[R], *, key: Key | None = None, url: str | None = None) -> R:
    """Start a run, or resume the one that has this `key`, and work on it and its children until it ends."""
    call = taken(call, "run")
    not_while_checking("perdure.run")
    with Client(url) as client:
        started = client.start(call, key=key)
        worker = Worker([call.workflow], url=url, lease=_LEASE, queues=[started.status().queue])
        worker.settings.root = started.id
        for workflow in _reachable(call.workflow.fn, set()):
            worker.settings.workflows.setdefault(workflow.name, workflow)
        with worker:
            return started.result()


def _reachable(fn: Any, seen: set[int]) -> Iterator[Workflow[..., Any]]:
    """The workflows that `fn` may start. On a resume, their runs may be waiting before anything spawns one."""
    fn = inspect.unwrap(fn)
    if id(fn) in seen or not isinstance(fn, FunctionType):
        return
    seen.add(id(fn))
    names = _names(fn.__code__)
    found = [fn.__globals__[name] for name in names if name in fn.__globals__]
    for cell in fn.__closure__ or ():
        with suppress(ValueError):
            found.append(cell.cell_contents)
    found += [vars(each).get(name) for each in found if isinstance(each, ModuleType) for name in names]
    found += [
        item
        for each in found
        if type(each) in (list, tuple, dict)
        for item in (each.values() if type(each) is dict else each)
    ]
    for each in found:
        if isinstance(each, Workflow):
            yield each
        if isinstance(each, Workflow | Step):
            yield from _reachable(each.fn, seen)
        elif isinstance(each, FunctionType) and (each.__module__ == fn.__module__ or inspect.iscoroutinefunction(each)):
            yield from _reachable(each, seen)


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))
