"""Measure Perdure and its peers in turn, on one private PostgreSQL and one disk, and print medians and ratios."""

import argparse
import json
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from bench import report, rows, trials
from bench.measure import Figures
from bench.trials import Trial
from tests.support.postgres import PostgresCluster, PostgresNotInstalled


def positive(text: str) -> int:
    if (value := int(text.replace(",", ""))) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def parse_options() -> argparse.Namespace:
    names = list(dict.fromkeys(row.name for row in rows.table()))
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=names,
        default=[name for name in names if name not in rows.OPT_IN],
        metavar="ROW",
        help=f"any of {', '.join(names)} (default: all but {', '.join(rows.OPT_IN)})",
    )
    parser.add_argument("--engines", nargs="+", choices=trials.ENGINES, default=trials.ENGINES, help="default: all")
    parser.add_argument("--repeats", type=positive, help="of each short job (default: 3, or 1 with --quick)")
    parser.add_argument("--quick", action="store_true", help="small jobs: a check of the harness, not of the targets")
    parser.add_argument("--fan-out", type=positive, metavar="CHILDREN", help="default: 50,000, or 1,000 with --quick")
    parser.add_argument("--tune", action="store_true", help="try every set-up of the peers and keep the best")
    parser.add_argument("--timeout", type=positive, default=900, metavar="SECONDS", help="for one job (default: 900)")
    parser.add_argument("--out", type=Path, default=trials.HOME, metavar="DIRECTORY", help="default: .bench")
    return parser.parse_args()


def measure_all(
    wanted: list[Trial], cluster: PostgresCluster, repeats: int, timeout: int
) -> tuple[dict[str, list[Figures]], dict[str, str]]:
    """Samples and failures by trial. Repeats go in rounds, so that a slow minute of the machine hits every engine."""
    samples: dict[str, list[Figures]] = {}
    failures: dict[str, str] = {}
    queue = wanted + [trial for trial in wanted if not trial.once] * (repeats - 1)
    for place, trial in enumerate(queue, 1):
        if str(trial) in failures:
            continue
        print(f"[{place}/{len(queue)}] {trial}: ", end="", file=sys.stderr, flush=True)
        began = time.monotonic()
        try:
            figures = trials.run(trial, cluster, timeout)
        except trials.TrialFailed as error:
            samples.pop(str(trial), None)  # A job that fails sometimes has no figure.
            failures[str(trial)] = outcome = f"failed, {error}"
        else:
            samples.setdefault(str(trial), []).append(figures)
            outcome = ", ".join(f"{name} {report.number(value)}" for name, value in figures.items())
        print(f"{outcome} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
    return samples, failures


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the cluster and the job end with us.
    table = [row for row in rows.table(options.quick, options.tune, options.fan_out) if row.name in options.rows]
    table = [row for row in table if any(trial.engine in options.engines for trial in (row.ours, *row.against))]
    wanted = [trial for row in table for trial in (row.ours, *row.against) if trial.engine in options.engines]
    if not wanted:
        sys.exit("None of these engines takes part in these rows. Add perdure to --engines, or choose other --rows.")
    options.out.mkdir(parents=True, exist_ok=True)
    trials.install_peers()

    with PostgresCluster() as cluster:
        machine = report.describe_machine(cluster)
        repeats = options.repeats or (1 if options.quick else 3)
        samples, failures = measure_all(list(dict.fromkeys(wanted)), cluster, repeats, options.timeout)

    text = report.markdown(table, samples, machine)
    print(text, *(f"Failed: {trial}" for trial in failures), sep="\n")
    results = [asdict(report.judge(row, samples)) for row in table]
    raw, plot = (options.out.resolve() / name for name in ("results.json", "results.svg"))
    raw.write_text(
        json.dumps({"machine": machine, "results": results, "samples": samples, "failures": failures}, indent=1)
    )
    raw.with_suffix(".md").write_text(text)
    plot.unlink(missing_ok=True)  # These rows may have no plot, and an older one would not be theirs.
    subprocess.run([trials.PEERS_PYTHON, "-m", "bench.plot", raw, plot], cwd=trials.ROOT, check=True)
    print(f"Results are in {raw.parent}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except PostgresNotInstalled as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("\nInterrupted")
