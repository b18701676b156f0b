"""Schedules in which steps are jobs: any worker makes their attempts, some of them in a process."""

from typing import NamedTuple

from tests.simulation.judge import Judge
from tests.simulation.ledger import FOREVER
from tests.simulation.losses import LosingWorld, LossJudge
from tests.simulation.provider import STEPS
from tests.simulation.world import World

_QUEUED = {name: step.options(queue="default") for name, step in STEPS.items() if step.contract != "transactional"}
_IN_PROCESS = {name: step.options(process=True) for name, step in _QUEUED.items() if not step.is_async}


class JobWorld(World):
    def __init__(self, store, seed):
        super().__init__(store, seed)
        self.steps = {
            name: self.rng.choice(
                [step, *[_QUEUED.get(name, step), _IN_PROCESS.get(name, _QUEUED.get(name, step))] * 2]
            )
            for name, step in STEPS.items()
        }


class LosingJobWorld(JobWorld, LosingWorld):
    pass


class _End(NamedTuple):
    moment: int
    actor: str
    worker: str
    run_id: str
    name: str
    attempt: int
    epoch: int


class JobJudge(Judge):
    """A job is fenced by its own row, and not by the claim on its run."""

    def __init__(self, world):
        super().__init__(world)
        # The first counts: after a failover, a worker may put back and end a job that its run is done with.
        ends = map(_End._make, self._store.select("select * from job_ends order by moment desc"))
        self._ends = {each[2:]: each for each in ends}

    def _end(self, attempt):
        return self._ends.get((attempt.worker, attempt.run_id, attempt.name, attempt.number, attempt.epoch))

    def _held_until(self, attempt):
        if not attempt.is_job:
            return super()._held_until(attempt)
        ended = (each.moment for each in self.runs if each.run_id == attempt.run_id and each.state == "cancelled")
        end = self._end(attempt)
        return min([*ended, end.moment if end else FOREVER])

    def _taken_by(self, attempt):
        if not attempt.is_job:
            return super()._taken_by(attempt)
        end = self._end(attempt)
        return end.actor if end and end.actor != end.worker else None

    def _taken_at(self, attempt):
        """Not at a forced cancel before that, which does not stop an attempt that is already marked."""
        return self._end(attempt).moment if attempt.is_job else super()._taken_at(attempt)

    def _was_heard(self, attempt):
        if not attempt.is_job:
            return super()._was_heard(attempt)
        return self._taken_by(attempt) is None and attempt.ended < self._held_until(attempt) < FOREVER

    def _losses(self, stall):
        lost = (each for each in self._ends.values() if each.run_id == stall.run_id)
        return super()._losses(stall) + sum(
            each.actor != each.worker or each.worker in self._ledger.gave_up for each in lost
        )


class LosingJobJudge(LossJudge, JobJudge):
    pass
