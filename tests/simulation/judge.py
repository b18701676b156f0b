"""The invariants. The ledger says what happened outside, and the store's triggers what was committed, and when."""

import json
from collections import Counter, defaultdict

from tests.simulation.ledger import FOREVER
from tests.simulation.provider import BUDGET, RATE, STEPS, call_of
from tests.simulation.store import CallWrite, RunWrite
from tests.support.totals import differences

_FINISHED = ("completed", "failed", "cancelled")


class Judge:
    def __init__(self, world):
        self._ledger, self._store = world.ledger, world.store
        self.require = world.ledger.require
        select = world.store.select
        self.calls = [CallWrite(*row) for row in select("select * from call_writes")]
        self.runs = [RunWrite(*row) for row in select("select * from run_writes")]
        self.states = dict(select("select id, state from perdure_runs union all select id, state from pruned_runs"))
        self.bookings = select("select call, receipt from bookings")
        self.attempts = [each for attempts in self._ledger.attempts.values() for each in attempts]
        self.actions = Counter(self._ledger.actions)
        ends = [each for each in self.runs if each.before == "running" != each.state]
        self.held_until = {(each.run_id, each.epoch): each.moment for each in ends}
        self.taken_by = {(each.run_id, each.epoch): each.actor for each in ends if not each.transition}
        self.writes = defaultdict(list)  # by call
        for each in self.calls:
            if each.kind in ("step", "tick") and each.input:
                self.writes[call_of(json.loads(each.input)["tag"], each.name, each.run_id)].append(each)

    def rule(self):
        self._fencing()
        self._effects()
        self._answers()
        self._events()
        self._budgets()
        self._limits()
        self._endings()
        wrong = differences(lambda query: self._store.select(query.replace("perdure.", "perdure_")))
        self.require(not wrong, "the totals equal a full count", wrong)

    def trace(self):
        calls = [
            (w.moment, ("  stored", w.run_id[-6:], w.name, w.state, w.outcome and w.outcome[:60], "by", w.actor))
            for w in self.calls
        ]
        runs = [
            (w.moment, ("  run", w.run_id[-6:], "epoch", w.epoch, w.state, w.reason, w.detail, "by", w.actor))
            for w in self.runs
            if w.before != w.state
        ]
        return calls + runs

    def _held_until(self, attempt):
        return self.held_until.get((attempt.run_id, attempt.epoch), FOREVER)

    def _disturbed(self, run_id, epoch):
        return (run_id, epoch) in self.taken_by or (run_id, epoch) in self._ledger.abandoned

    def _taken_by(self, attempt):
        return self.taken_by.get((attempt.run_id, attempt.epoch))

    def _taken_at(self, attempt):
        return self._held_until(attempt)

    def _was_heard(self, attempt):
        return not self._disturbed(attempt.run_id, attempt.epoch)

    def _losses(self, stall):
        return sum(self._disturbed(stall.run_id, epoch) for epoch in range(stall.epoch + 1))

    def _fencing(self):
        for write in self.calls + [each for each in self.runs if each.transition]:
            self.require(write.actor in (write.holder, "operator"), "no stale write lands", write)
        for attempt in self.attempts:
            # An operator does not wait for the lease, and a transactional step is fenced when it commits.
            taken = self._taken_by(attempt) not in (None, "operator")
            late = taken and attempt.began > self._taken_at(attempt) and attempt.contract != "transactional"
            self.require(not late, "a worker that has lost its lease starts nothing", attempt)

    def _receipts(self, call):
        booked = [receipt for each, receipt in self.bookings if each == call]
        return booked + [each.receipt for each in self._ledger.effects[call]]

    def _shown(self, call, run_id):
        """Whether somebody knows that the call took effect, or may have: the body, or the reader of a forced end."""
        last = self.writes[call][-1] if self.writes[call] else None
        if last is None or "OutcomeUnknown" not in (last.outcome or ""):
            return last and last.state in ("completed", "unknown", "unstorable")
        told = any(entry[0] == call for sight in self._ledger.passes.values() for entry in sight.answers)
        return told or self.actions[run_id, "force"]

    def _effects(self):
        owners = {}
        for call, attempts in self._ledger.attempts.items():
            if not attempts:
                continue
            contract, receipts, writes = attempts[0].contract, self._receipts(call), self.writes[call]
            if done := next((each for each in writes if each.state == "completed"), None):
                # A forced end stores a late result as it fences the holder, whose attempt may be about to begin.
                since = done.epoch + (done.actor == self.taken_by.get((done.run_id, done.epoch)) == "operator")
                again = [each for each in attempts if each.began > done.moment and each.epoch >= since]
                self.require(not again, "no completed step runs again", again)
                later = {(each.state, each.outcome) for each in writes if each.moment >= done.moment}
                self.require(len(later) == 1, "one answer per call", call, sorted(later, key=str))
                self.require(json.loads(done.outcome) in receipts, "an answer is true", call, done.outcome, receipts)
            same = len({(each.key, each.payload) for each in attempts}) == 1
            own = attempts[0].key is None or owners.setdefault(attempts[0].key, call) == call
            self.require(same and own, "a call has one key and one payload", attempts)
            if contract == "idempotent":
                continue
            self.require(len(receipts) <= 1, "an effect happens at most once", call, contract, receipts)
            if receipts and self.states[attempts[0].run_id] in _FINISHED:
                self.require(self._shown(call, attempts[0].run_id), "no write is hidden", call, writes[-1:])
        for name, ids in self._ledger.run_ids.items():
            self.require(len(ids) == 1, "a run is started once", name, sorted(ids))

    def _answers(self):
        longest = {}
        for body, answers in self._ledger.binding:
            known = longest.setdefault(body, ())
            differing = [pair for pair in zip(known, answers, strict=False) if pair[0] != pair[1]]
            self.require(not differing, "every replay sees the same values", differing[:1])
            longest[body] = max(known, answers, key=len)
        for answers in longest.values():
            for tag, how, answer, *_ in answers:
                attempts = self._ledger.attempts.get(tag)
                if how == "step":
                    self.require(answer in self._receipts(tag), "an answer is true", tag, answer)
                elif attempts and attempts[0].contract != "idempotent" and answer != "OutcomeUnknown":
                    self.require(not self._receipts(tag), "an answer is true", tag, answer, "after an effect")

    def _events(self):
        received = {
            (each.run_id, each.position): int(each.outcome)
            for each in self.calls
            if each.kind == "receive" and each.state == "completed"
        }
        consumed = Counter(received.values())
        waiting = self._store.select("select body from perdure_messages where kind = 'event' and state = 'new'")
        unread = Counter(json.loads(body) for (body,) in waiting + self._store.select("select * from pruned_events"))
        seen = {entry[2] for sight in self._ledger.passes.values() for entry in sight.answers if entry[1] == "receive"}
        lines = defaultdict(list)
        for run_id, name, value in self._ledger.events:
            self.require(consumed[value] + unread[value] <= 1, "no event is consumed twice", value)
            self.require(unread[value] or (consumed[value] and value in seen), "no event is lost", value)
            lines[run_id, name].append(value)
        for values in lines.values():
            taken = [value for value in values if consumed[value]]
            self.require(taken == values[: len(taken)], "events are consumed in order", values, taken)

    def _budgets(self):
        for call, attempts in self._ledger.attempts.items():
            if not attempts:
                continue
            run_id, step, numbers = attempts[0].run_id, STEPS[attempts[0].step], [each.number for each in attempts]
            self.require(len(set(numbers)) == len(numbers), "an attempt's number is never reused", call, numbers)
            raised = [each for each in attempts if each.raised]
            # An error is spent only if its worker lived to store it.
            spent = [each for each in raised if self._was_heard(each)]
            allowed = BUDGET * (1 + self.actions[run_id, "retry"]) + self.actions[run_id, "resolve"]
            self.require(len(spent) <= allowed, "budgets hold", call, len(spent), "errors")
            failed = any(each.state == "failed" and "Unknown" not in each.outcome for each in self.writes[call])
            if failed and step.timeout is None and (step.contract != "at_most_once" or step.reconcile):
                self.require(len(raised) >= BUDGET, "a lost worker spends no budget", call, len(raised), "errors")

    def _limits(self):
        """An attempt that outlives its worker's hold on the run is beyond any limit's reach."""
        held = sorted((each for each in self.attempts if each.began < self._held_until(each)), key=lambda a: a.began)
        gates = self._ledger.gates
        for index, attempt in enumerate(held):
            beside = [each for each in held[:index] if attempt.began < min(each.ended, self._held_until(each))]
            if attempt.step.endswith("limited"):
                others = [each for each in beside if each.step.endswith("limited")]
                self.require(not others, "limits hold", attempt, "beside", others)
            if attempt.step.endswith("rated"):
                others = [
                    each for each in held[:index] if each.step.endswith("rated") and each.at > attempt.at - RATE[1]
                ]
                self.require(len(others) < RATE[0], "limits hold", attempt, "just after", others)
            if gate := gates[attempt.run_id]:
                runs = {each.run_id for each in [*beside, attempt] if gates[each.run_id] == gate}
                self.require(len(runs) <= gate[1], "limits hold", gate, sorted(runs))

    def _endings(self):
        for write in self.runs:
            if write.before in _FINISHED:
                retried = write.before == "failed" and write.actor == "operator"
                self.require(retried, "a final state never changes by itself", write)
            if write.state == "stalled":
                self.require(self._is_true(write), f"a run stalls only for a true reason ({write.reason})", write)
        for run_id, state, parent in self._store.select("select * from pruned_runs"):
            self.require(state in _FINISHED and parent in (None, *_FINISHED), "only what has ended is pruned", run_id)
        if not self._ledger.broken:
            for (gate,) in self._store.select("select gate from perdure_permits where state <> 'cooling'"):
                self.require(False, "no permit outlives its run", gate)

    def _is_true(self, stall):
        attempts = [each for each in self.attempts if each.run_id == stall.run_id]
        losses = self._losses(stall)
        timed_out = "StepTimeout" in stall.detail
        if stall.reason == "outcome_unknown":
            writers = [each for each in attempts if STEPS[each.step].writer and each.step in stall.detail]
            return (
                bool(losses)
                or timed_out
                or any(each.raised == "Broken" or STEPS[each.step].timeout for each in writers)
            )
        if stall.reason == "unstorable_result":
            return any(each.garbled for each in attempts)
        if stall.reason == "step_failed":
            return timed_out or any(each.raised and each.step in stall.detail for each in attempts)
        return stall.reason == "crash_loop" and losses >= 5
