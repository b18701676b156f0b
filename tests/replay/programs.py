"""Random bodies, as data, and a workflow that interprets them and writes down what each of its passes sees."""

import asyncio
import random
from collections import defaultdict
from contextlib import suppress

from perdure import (
    AUTO,
    Done,
    NotDone,
    RetryPolicy,
    as_completed,
    context,
    current,
    now,
    receive,
    sleep,
    step,
    uuid4,
    workflow,
)

LEAVES = ["read", "read", "keyed", "once", "sleep", "nap", "receive", "child"]
BRANCHES = ["sequence", "loop", "gather", "gather_all", "group", "race", "completions", "timeout", "cleanup", "rescue"]


class Refused(Exception):
    pass


def generate(rng, depth=4):
    if depth == 0 or rng.random() < 0.3 - depth / 15:
        return rng.choice(LEAVES), rng.randint(1, 4)
    return rng.choice(BRANCHES), [generate(rng, depth - 1) for _ in range(rng.randint(2, 3))]


class World:
    """Steps whose results and durations differ on each attempt, so that only the history can repeat a pass."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.passes = []
        self.effects = effects = defaultdict(list)  # of each call, by its name
        program = "sequence", [("rescue", [generate(rng), generate(rng, 1)]) for _ in range(2)]

        async def act(path: str) -> int:
            await asyncio.sleep(rng.choice([0, 0, 1, 2]))
            if rng.random() < 0.1:
                raise Refused(rng.random())
            value = rng.randrange(10**9)
            effects[current().run_id, current().step].append(value)
            context["last"] = value
            await asyncio.sleep(rng.choice([0, 0, 1, 3]))
            return value

        async def act_under_key(path: str, idempotency_key: str = AUTO) -> int:
            known = find(path, idempotency_key)
            return known.value if isinstance(known, Done) else await act(path)

        def find(path, idempotency_key=None):
            values = effects.get((current().run_id, current().step))
            return Done(values[0]) if values else NotDone()

        writer = {"no_effect_on": [Refused], "reconcile": find}
        read = step.idempotent(act, name="read", retry=RetryPolicy(2))

        @workflow
        async def child(path: str) -> int:
            with suppress(Refused):
                return await read(path)
            return 0

        calls = {
            "read": read,
            "keyed": step.keyed(act_under_key, name="keyed", **writer),
            "once": step.at_most_once(act, name="once", **writer),
            "child": child,
        }

        @workflow(retry=RetryPolicy(1))
        async def generated() -> None:
            self.passes.append(each := Pass(calls))
            with suppress(Exception, asyncio.CancelledError):
                await each.play(program, "")
            each.note("", "end")
            try:
                await receive("finish")
            except asyncio.CancelledError:
                await receive("finish")

        self.workflows = [generated, child]


class Pass:
    def __init__(self, calls):
        self.calls, self.seen, self.parked = calls, [], False

    def note(self, path, what):
        if not self.parked:
            self.seen.append((path, what, now(), uuid4(), context.get("last")))

    async def play(self, node, path):
        kind, parts = node
        path = f"{path}/{kind}"
        self.note(path, "begins")
        try:
            if kind in LEAVES:
                value = await self.leaf(kind, parts, path)
            else:
                value = await getattr(self, kind)([self.player(part, f"{path}{n}") for n, part in enumerate(parts)])
        except GeneratorExit:
            self.parked = True
            raise
        except BaseException as error:
            self.note(path, repr(error))
            raise
        self.note(path, value)
        return value

    def player(self, node, path):
        return lambda: self.play(node, path)

    async def leaf(self, kind, seconds, path):
        if kind == "receive":
            return await receive("event", int, timeout=seconds)
        if kind in self.calls:
            return await self.calls[kind](path)
        await (sleep if kind == "sleep" else asyncio.sleep)(seconds)
        return 0

    async def sequence(self, parts):
        return sum([await part() for part in parts])

    async def loop(self, parts):
        return sum([await parts[1]() for _ in range(await parts[0]() % 3)])

    async def gather(self, parts):
        return sum(await asyncio.gather(*(part() for part in parts)))

    async def gather_all(self, parts):
        outcomes = await asyncio.gather(*(part() for part in parts), return_exceptions=True)
        return sum(each for each in outcomes if isinstance(each, int))

    async def group(self, parts):
        slots = asyncio.Semaphore(2)

        async def in_turn(part):
            async with slots:
                return await part()

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(in_turn(part)) for part in parts]
        return sum(task.result() for task in tasks)

    async def race(self, parts):
        tasks = [asyncio.create_task(part()) for part in parts]
        winners, losers = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in losers:
            task.cancel()
        return next(iter(winners)).result()

    async def completions(self, parts):
        total = 0
        for outcome in as_completed([part() for part in parts]):
            total = total * 2 + await outcome
        return total

    async def timeout(self, parts):
        with suppress(TimeoutError):
            async with asyncio.timeout(len(parts)):
                return await self.sequence(parts)
        return 0

    async def cleanup(self, parts):
        try:
            return await parts[0]()
        except GeneratorExit:
            self.parked = True
            raise
        finally:
            await parts[1]()

    async def rescue(self, parts):
        try:
            return await parts[0]()
        except Exception:
            return await parts[1]()
