"""The permits of a held run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from perdure._model.flow import Gate
from perdure._store import permits
from perdure._store.permits import Ask

if TYPE_CHECKING:
    from perdure._worker.held import Held


def closed_gate(run: Held, user: str, gates: Sequence[Gate]) -> Gate | None:
    """The first gate that has not let `user` through, having asked it to. One at a time, so none is tied up idly."""
    for gate in gates:
        ticket = permits.ticket(user, gate)
        if ticket not in run.permits:
            run.permits[ticket] = False
            run.extras().asks.append(Ask.of(run.row.id, user, gate, run.row.priority))
        if not run.permits[ticket]:
            return gate
    return None


def give_back(run: Held, which: Callable[[str], bool]) -> None:
    for ticket in [ticket for ticket in run.permits if which(ticket)]:
        del run.permits[ticket]
        extras = run.extras()
        unsent = [ask for ask in extras.asks if ask.ticket == ticket]
        if unsent:
            extras.asks.remove(unsent[0])
        else:
            extras.returns.append((run.row.id, ticket))


def position_of(ticket: str) -> int | None:
    """Of the call that uses it; None if the run itself does."""
    user = ticket.partition(" ")[0]
    return None if user == permits.RUN else int(user.partition(".")[0])
