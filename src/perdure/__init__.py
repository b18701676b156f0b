"""Perdure: durable workflows that never repeat a side effect that was not declared safe to repeat."""

from perdure._model.contracts import AUTO, Done, NotDone, Timeout, Unsure
from perdure._model.errors import (
    ChildFailed,
    DatabaseError,
    DatabaseUnavailable,
    DefinitionError,
    Fail,
    InvalidState,
    KeyConflict,
    OutcomeUnknown,
    PerdureError,
    ReceiveTimeout,
    RunCancelled,
    RunFailed,
    RunFinished,
    RunNotFound,
    RunStalled,
    StepAborted,
    StepTimeout,
    UnstorableValue,
    UsageError,
    WaitTimeout,
)
from perdure._model.flow import Limit, Rate
from perdure._model.retry import RetryPolicy
from perdure._model.schedules import Schedule, schedule
from perdure._model.steps import Step, StepCall, step
from perdure._model.workflows import Workflow, WorkflowCall, workflow
from perdure._replay.ambient import Current, current, logger, now, patched, resource, rng, uuid4
from perdure._replay.children import Child, ChildResult, Group, GroupCounts, Page, spawn, spawn_each
from perdure._replay.context import context
from perdure._replay.waits import as_completed, continue_as_new, receive, repeat, sleep, sleep_until, wait_until
