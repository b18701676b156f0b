import json
import os
import re
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest

from examples.shop import audit, demo
from examples.shop.flows import Order
from perdure import Client
from tests.support.processes import ROOT


def run_demo(folder, *options):
    command = [sys.executable, "-m", "examples.shop.demo", *options]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=100)


def listed_by(command, folder):
    """The runs in the database that a printed dashboard command names."""
    listing = command.replace("perdure dashboard", "perdure list --json")
    return json.loads(subprocess.run(listing, shell=True, cwd=folder, capture_output=True, check=True).stdout)


def test_the_demo_survives_its_kill_and_passes_its_audit(url, tmp_path):
    done = run_demo(tmp_path, "--db", url, "--orders", "20")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The audit passed" in done.stdout
    charges, declines, receipts = map(int, re.findall(r"\d+", re.search("Ledger.*", done.stdout)[0]))
    assert charges == receipts == 20 - declines
    with Client(url) as client:
        receipt = client.get("checkout", "order-1-11").history()[-1]
        assert (receipt.name, receipt.attempts, receipt.details["settled_by"]) == ("email_receipt", 1, "reconciler")
        assert receipt.attempt_log[0].ended_at is None
    assert len(listed_by(done.stdout.splitlines()[-1], tmp_path)) == 20


def test_the_demo_runs_twice_on_its_default_database_and_leaves_git_clean(tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    for _ in range(2):
        done = run_demo(tmp_path, "--orders", "1")
        assert done.returncode == 0, done.stdout + done.stderr
    assert [run["key"] for run in listed_by(done.stdout.splitlines()[-1], tmp_path)] == ["order-2-1", "order-1-1"]
    assert subprocess.run(["git", "status", "--short"], cwd=tmp_path, capture_output=True).stdout == b""


@pytest.mark.parametrize("form", ["postgresql://me:{}@127.0.0.1/shop", "postgres://127.0.0.1/shop?user=me&password={}"])
def test_the_dashboard_command_gets_a_password_without_showing_it(form, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "FOLDER", tmp_path)
    url = form.format("s3cret#'$x")
    command = demo.dashboard_command(url)
    assert "s3cret" not in command
    assert stat.S_IMODE((tmp_path / "database-url").stat().st_mode) == 0o600
    echo = command.replace("-m perdure dashboard", "-c 'import os; print(os.environ[\"PERDURE_DATABASE_URL\"])'")
    assert subprocess.run(echo, shell=True, capture_output=True, text=True).stdout == f"{url}\n"


def test_a_bad_url_ends_the_demo_with_a_message(tmp_path):
    done = run_demo(tmp_path, "--db", "shop.db")
    assert (done.returncode, done.stderr) == (
        2,
        "error: 'shop.db' is not a URL. For that file, use sqlite:///shop.db\n",
    )


CHARGE, RECEIPT = {"order": "o", "id": "charge-1", "amount": 850}, {"order": "o"}


@pytest.mark.parametrize(
    ("state", "charges", "receipts", "declines", "faults"),
    [
        ("completed", [CHARGE], [RECEIPT], [], 0),
        ("failed", [], [], [RECEIPT], 0),
        ("completed", [CHARGE, CHARGE], [RECEIPT], [], 1),
        ("completed", [{**CHARGE, "amount": 1}], [RECEIPT], [], 1),
        ("completed", [CHARGE], [RECEIPT, RECEIPT], [], 1),
        ("completed", [], [], [], 2),
        ("failed", [CHARGE], [], [RECEIPT], 1),
        ("failed", [], [], [], 1),
        ("stalled", [CHARGE], [RECEIPT], [], 1),
    ],
)
def test_the_audit_finds_each_kind_of_fault(state, charges, receipts, declines, faults):
    status = SimpleNamespace(state=state, result={"id": "charge-1"}, detail="")
    ledger = {"charges": charges, "receipts": receipts, "declines": declines}
    assert len(list(audit.faults({Order("o", "mug"): status}, ledger))) == faults
