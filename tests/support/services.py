"""What a test does when a program that it needs is not installed."""

import os
from typing import NoReturn

import pytest


def missing(reason: str) -> NoReturn:
    """Skip the test, or fail it where every service is meant to be there."""
    __tracebackhide__ = True
    if os.environ.get("PERDURE_TEST_REQUIRE_SERVICES") == "1":
        pytest.fail(f"{reason} (PERDURE_TEST_REQUIRE_SERVICES=1 forbids skipping)", pytrace=False)
    pytest.skip(f"NOT TESTED: {reason}")
