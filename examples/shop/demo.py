"""Run checkouts against an unreliable provider, kill the worker midway, and audit the provider's ledger."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path
from urllib.parse import unquote

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from examples.shop import audit
from examples.shop.flows import PRICES, QUEUE, Order, Payment, checkout
from examples.shop.provider import Fault, Provider
from perdure import Client, PerdureError, Run

FOLDER = Path(".demo")
LEASE = 2  # seconds; shorter than the default, so that the takeover is quick to watch
PATIENCE = 120  # seconds
OPEN = ("queued", "running", "waiting")

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class DemoError(Exception):
    pass


def new_orders(client: Client, number: int) -> list[Order]:
    """Each demo on a database is a batch of its own, since a key that was used names the old run."""
    batch = next(batch for batch in count(1) if not client.list(workflow=checkout, key=f"order-{batch}-1"))
    return [
        Order(f"order-{batch}-{index}", item, 1 + index % 4)
        for index, item in zip(range(1, number + 1), cycle(PRICES), strict=False)
    ]


@contextmanager
def worker_process(name: str, url: str, provider: Provider) -> Iterator[subprocess.Popen[bytes]]:
    command = ["perdure", "worker", "examples.shop.flows:worker", "--lease", str(LEASE), "--concurrency", "16"]
    # In the environment, the URL's password stays out of the process list.
    env = {**os.environ, "PERDURE_DATABASE_URL": url, "SHOP_PROVIDER_URL": provider.url}
    with (FOLDER / f"worker-{name}.log").open("wb") as log:
        with subprocess.Popen([sys.executable, "-m", *command], env=env, stdout=log, stderr=log) as process:
            try:
                yield process
            finally:
                process.terminate()


def work(client: Client, url: str, provider: Provider, orders: list[Order]) -> list[Run[Payment]]:
    # The worst moment to die: this order's receipt has gone out, and the provider has not said so yet.
    unlucky = orders[len(orders) // 2].id
    provider.script(unlucky, Fault.NONE)
    provider.script(unlucky, Fault.SLOW_AFTER, resource="receipts")
    runs = client.start_many(map(checkout, orders), key=lambda call: call.args[0].id, queue=QUEUE)
    deadline = time.monotonic() + PATIENCE

    def among(*states: str) -> int:
        return len(set(runs).intersection(client.list(workflow=checkout, state=states, limit=len(runs))))

    def watch(worker: subprocess.Popen[bytes], until: Callable[[], bool]) -> None:
        while not until():
            if worker.poll() is not None:
                raise DemoError(f"A worker ended by itself. Its log is in {FOLDER}/.")
            if time.monotonic() > deadline:
                raise DemoError(f"The checkouts did not end in {PATIENCE} s. The workers' logs are in {FOLDER}/.")
            progress.update(bar, completed=len(runs) - among(*OPEN))
            time.sleep(0.1)

    with Progress("Checkouts", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=console) as progress:
        bar = progress.add_task("", total=len(runs))
        with worker_process("a", url, provider) as first:
            console.print(f"Worker A (pid {first.pid}) starts on {len(runs)} checkouts.")
            watch(first, until=lambda: any(each["order"] == unlucky for each in provider.ledger()["receipts"]))
            first.kill()
            first.wait()
        ended, held = len(runs) - among(*OPEN), among("running")
        console.print(
            f"Worker A is killed with SIGKILL: {ended} checkouts have ended, and it held {held}.", style="red"
        )
        console.print(f"The receipt of {unlucky} had gone out, and worker A never heard of it.")
        with worker_process("b", url, provider) as second:
            console.print(f"Worker B (pid {second.pid}) starts, and takes over once A's lease of {LEASE} s is up.")
            watch(second, until=lambda: not among(*OPEN))
        progress.update(bar, completed=len(runs))
    return runs


def report(provider: Provider, orders: list[Order], runs: list[Run[Payment]]) -> bool:
    # An interrupted demo leaves runs behind, which this one's workers serve too.
    ids = {order.id for order in orders}
    ledger = {name: [each for each in book if each["order"] in ids] for name, book in provider.ledger().items()}
    met = Counter(request["fault"] for request in ledger["requests"])
    calls = [entry for run in runs for entry in run.history()]
    lost = sum(attempt.end == "lost" for entry in calls for attempt in entry.attempt_log)
    settled = Counter(entry.details.get("settled_by") for entry in calls)
    outcomes = {order: run.status() for order, run in zip(orders, runs, strict=True)}
    states = Counter(status.state for status in outcomes.values())
    console.print(
        f"\nProvider  {met.total()} requests: {met[Fault.RATE_LIMIT]} rate-limited, "
        f"{met[Fault.DROP_BEFORE] + met[Fault.DROP_AFTER]} dropped, "
        f"{met[Fault.SLOW_BEFORE] + met[Fault.SLOW_AFTER]} too slow\n"
        f"Doubt     {lost} attempts lost with worker A; {settled['reconciler']} outcomes found by a reconciler, "
        f"{settled['late result']} by a late result\n"
        f"Runs      {states['completed']} completed, {states['failed']} failed, {states['stalled']} stalled\n"
        f"Ledger    {len(ledger['charges'])} charges, {len(ledger['declines'])} declines, "
        f"{len(ledger['receipts'])} receipts\n"
    )
    faults = list(audit.faults(outcomes, ledger))
    if faults:
        console.print("The audit failed:", *faults, sep="\n  ", style="bold red")
    else:
        console.print("The audit passed: each accepted order has exactly one charge and one receipt.", style="green")
    return not faults


def dashboard_command(url: str) -> str:
    command = shlex.join([sys.executable, "-m", "perdure", "dashboard"])
    if not re.search(r"://[^/]*:.*@|password=", unquote(url)):
        return f"{command} --db {shlex.quote(url)}"
    # A URL with a password is not shown. The command reads it from a file that only this user can read.
    secret = (FOLDER / "database-url").resolve()
    secret.touch(mode=0o600)
    secret.write_text(url)
    return f'PERDURE_DATABASE_URL="$(cat {shlex.quote(str(secret))})" {command}'


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m examples.shop.demo", description=__doc__)
    parser.add_argument("--db", metavar="URL", default=f"sqlite:///{FOLDER}/shop.db", help="default: %(default)s")
    parser.add_argument("--orders", metavar="N", type=int, default=200, help="default: %(default)s")
    options = parser.parse_args()
    if options.orders < 1:
        parser.error("--orders must be 1 or more")
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / ".gitignore").write_text("*\n")
    try:
        with Client(options.db) as client, Provider(slow=3) as provider:
            orders = new_orders(client, options.orders)
            passed = report(provider, orders, work(client, options.db, provider, orders))
    except (PerdureError, DemoError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    console.print(f"\nSee these runs in the dashboard:\n  {dashboard_command(options.db)}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
