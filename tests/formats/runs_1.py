"""The runs in the databases of format 1, by key: how each is started, how it was left, and how it must end."""

from typing import NamedTuple

from tests.formats.flows_1 import INVOICE, act, brittle, one_at_a_time, reborn, remembering


class Case(NamedTuple):
    workflow: object
    arguments: tuple
    left: str  # its state, and its reason if it is stalled
    result: object = None
    effects: tuple = ()  # the calls that are yet to be attempted
    ends: str = "completed"


def acting(what, *expected, **named):
    return Case(act, (what,), *expected, **named)


# Started in this order, beside a worker.
WORKED = {
    "completed": acting("echo", "completed", "done"),
    "failed": acting("fail", "failed", ends="failed"),
    "failed in a step": Case(brittle, (), "failed", "mended", ("broken",)),
    "cancelled": acting("clean up", "cancelled", ends="cancelled"),
    "remembering": Case(remembering, (INVOICE,), "waiting", "402 no funds, later, left"),
    "continued": Case(reborn, (0,), "waiting", "later"),
    "sleep": acting("sleep", "waiting"),
    "sleep_until": acting("sleep_until", "waiting"),
    "timeout": acting("timeout", "waiting", "timed out"),
    "receive": acting("receive", "waiting", "later"),
    "receive with a timeout": acting("receive with a timeout", "waiting", "no event"),
    "poll": acting("poll", "waiting", True),
    "wait for a wake": acting("wait for a wake", "waiting", True),
    "repeat": acting("repeat", "waiting", 1),
    "child": acting("child", "waiting", "sleep"),
    "spawn": acting("spawn", "waiting", "sleep"),
    "group": acting("group", "waiting", ["at once", "sleep", "last"]),
    "paged group": acting("paged group", "waiting", ["sleep", "sleep"]),
    "backoff": acting("flaky", "waiting", 2, ("flaky",)),
    "backoff of the body": acting("err", "waiting", "fixed"),
    "reconciling": acting("reconciled", "waiting", "found"),
    "within a rate": acting("rationed", "completed", "allowed"),
    "held by a rate": acting("rationed", "waiting", "allowed", ("rationed",)),
    "within a limit": Case(one_at_a_time, (), "waiting"),
    "held by a limit": Case(one_at_a_time, (), "queued"),
    "step failed": acting("broken", "stalled step_failed", "mended", ("broken",)),
    "unknown": acting("unanswered", "stalled outcome_unknown", "sent again", ("unanswered",)),
    "unstorable": acting("unstorable", "stalled unstorable_result", "by hand"),
    "running a read": acting("hanging_read", "running", 2, ("hanging_read",)),
    "running a charge": acting("hanging_charge", "running", ..., ("hanging_charge",)),
    "running a send": acting("hanging_send", "running", "by hand"),
}

# These are in a queue that has no worker when the dump is made, so what was sent to them is still unread.
UNSERVED = {
    "event unread": acting("receive", "queued", "early"),
    "cancel unread": acting("clean up", "queued", None, ("echo",), ends="cancelled"),
    "answer unread": acting("unanswered", "queued", "by hand"),
    "queued": acting("echo", "queued", "done", ("echo",)),
    "delayed": acting("echo", "queued", "done", ("echo",)),
}

CASES = WORKED | UNSERVED


def left(run):
    status = run.status()
    return f"stalled {status.reason}" if status.state == "stalled" else status.state
