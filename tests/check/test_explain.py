import json
from pathlib import Path

import pytest

from perdure import RetryPolicy, Timeout, step
from perdure._check.explain import explain

SHOP = """\
from perdure import AUTO, RetryPolicy, Timeout, Unsure, step, workflow

class Declined(Exception): ...
class RateLimited(Exception): ...

def find_charge(cents, idempotency_key):
    return Unsure()

@step.keyed(
    no_effect_on=[Declined, RateLimited],
    retry=[
        RetryPolicy(retry_on=[ConnectionError, TimeoutError], max_attempts=5),
        RetryPolicy(retry_on=[RateLimited], max_attempts=3, base=5),
    ],
    timeout=Timeout(5, then="unknown"),
    reconcile=find_charge,
)
def charge(cents: int, idempotency_key: str = AUTO) -> None: ...
"""


@pytest.fixture
def contracts(project, check):
    def of(source, name="shop.py"):
        project({name: source})
        return json.loads(check(name, "--explain", "--format", "json").stdout)["contracts"]

    return of


def test_the_manual_shows_what_is_printed(project, check):
    project({"shop.py": SHOP})
    printed = check("shop", "--explain").stdout.split("\n\n")[0]
    assert "WORST CASE  1m5s" in printed  # 7 attempts of 5 s, and backoffs of 1+2+4+8 and 5+10
    assert printed in (Path(__file__).parents[2] / "docs/checker.md").read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@step", "# a comment\n\n\n@step"),
        ("[Declined, RateLimited]", "(RateLimited, Declined, Declined)"),
        ("ConnectionError, TimeoutError", "TimeoutError, ConnectionError"),
        ("Timeout(5,", "Timeout(5.0,"),
        ("    reconcile", "    window=86400,\n    reconcile"),
        ("charge", "pay"),
        ("".join(SHOP.splitlines(True)[11:13]), "".join(SHOP.splitlines(True)[12:10:-1])),
    ],
)
def test_the_hash_ignores_how_and_where_a_contract_is_written(contracts, old, new):
    assert old in SHOP
    assert contracts(SHOP)[0]["hash"] == contracts(SHOP.replace(old, new), "else/where.py")[0]["hash"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max_attempts=5", "max_attempts=6"),
        ("base=5", "base=6"),
        ("base=5", "base=5, cap=31"),
        ("base=5", "base=5, jitter=False"),
        ("base=5", "base=5, max_elapsed=60"),
        ("base=5", "base=5, retry_after=print"),
        (", TimeoutError", ""),
        ("[Declined, ", "["),
        ("Timeout(5,", "Timeout(6,"),
        ('"unknown"', '"retry"'),
        ("step.keyed", "step.at_most_once"),
        ("reconcile=find_charge", "reconcile=None"),
        ("    reconcile", "    window=60,\n    reconcile"),
        ("    reconcile", '    on_unknown="raise",\n    reconcile'),
    ],
)
def test_the_hash_changes_with_the_contract(contracts, old, new):
    assert contracts(SHOP)[0]["hash"] != contracts(SHOP.replace(old, new), "changed.py")[0]["hash"]


def test_the_order_of_policies_that_overlap_is_part_of_the_contract():
    one, other = RetryPolicy(2, retry_on=[OSError, KeyError]), RetryPolicy(9, retry_on=[OSError, ValueError])
    look = step.idempotent(lambda: None, name="look")
    assert explain(look.options(retry=[one, other])).hash != explain(look.options(retry=[other, one])).hash


def test_a_workflows_policy_and_a_variant_are_shown(contracts):
    source = """
        from perdure import RetryPolicy, step, workflow

        @step.idempotent
        def look() -> None: ...

        @step.at_most_once
        def send() -> None: ...

        @workflow(retry=RetryPolicy(max_attempts=7))
        async def patient() -> None:
            await look()
            await look.options(name="glance", retry=RetryPolicy(max_attempts=2))()
            await send()
    """
    found = [(each["step"], each["under"], each["terms"]["retry"][0]["attempts"]) for each in contracts(source)]
    assert found == [("glance", None, 2), ("look", "patient", 7), ("send", None, 1)]


@pytest.mark.parametrize(
    ("retry", "seconds"),
    [
        (RetryPolicy(max_attempts=1), 10),
        (RetryPolicy(max_attempts=4, base=2, cap=5), 40 + 2 + 4 + 5),
        (RetryPolicy(max_attempts=10**9, base=1, cap=1), 11 * 10**9 - 1),
        (RetryPolicy(max_attempts=None, max_elapsed=100), 110),
        (RetryPolicy(retry_after=print), None),
        (RetryPolicy(retry_after=print, max_elapsed=100), 110),
    ],
)
def test_the_worst_case(retry, seconds):
    look = step.idempotent(lambda: None, name="look", retry=retry)
    assert explain(look).worst_case is None
    assert explain(look.options(timeout=Timeout(10, then="retry"))).worst_case == seconds


def test_a_refused_step_has_no_contract_to_show(project, check):
    project({"shop.py": SHOP.replace('Timeout(5, then="unknown")', "5")})
    result = check("shop.py", "--explain")
    assert (result.exit_code, "PD107" in result.stdout, "RETRY" in result.stdout) == (1, True, False)
