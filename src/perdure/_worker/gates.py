"""The permits of a held run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from perdure._model.flow import Gate
from perdure._store import permits
from perdure._store.permits import Ask

if TYPE_CHECKING:
    from perdure._worker.held import Held

WHOLE_RUN = 0  # in place of a call's position


def position_of(ticket: str) -> int:
    user = ticket.partition(" ")[0]
    return WHOLE_RUN if user == permits.RUN else int(user.partition(".")[0])


def by_position(tickets: dict[str, bool]) -> dict[int, dict[str, bool]]:
    grouped: dict[int, dict[str, bool]] = {}
    for ticket, granted in tickets.items():
        grouped.setdefault(position_of(ticket), {})[ticket] = granted
    return grouped


def notice(run: Held, tickets: dict[str, bool]) -> None:
    """Take in which permits have been granted."""
    for ticket in filter(tickets.get, tickets):
        position = position_of(ticket)
        if run.permits.get(position, {}).get(ticket) is False:
            run.permits[position][ticket] = True
            if activity := run.activities.get(position):
                activity.poke()


def closed_gate(run: Held, user: str, gates: Sequence[Gate]) -> Gate | None:
    """The first gate that has not let `user` through, having asked it to. One at a time, so none is tied up idly."""
    for gate in gates:
        ticket = permits.ticket(user, gate)
        held = run.permits.setdefault(position_of(ticket), {})
        if ticket not in held:
            held[ticket] = False
            run.extras().asks.append(Ask.of(run.row.id, user, gate, run.row.priority))
        if not held[ticket]:
            return gate
    return None


def give_back(run: Held, position: int, keep: Collection[str] = ()) -> None:
    held = run.permits.pop(position, {})
    for ticket, granted in held.items():
        if ticket in keep:
            run.permits.setdefault(position, {})[ticket] = granted
        elif unsent := not granted and [ask for ask in run.extras().asks if ask.ticket == ticket]:
            run.extras().asks.remove(unsent[0])
        else:
            run.extras().returns.append((run.row.id, ticket))
