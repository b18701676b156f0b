"""The truth tables of retry policies."""

import random
from dataclasses import FrozenInstanceError
from datetime import timedelta

import pytest

from perdure import DefinitionError, RetryPolicy


@pytest.mark.parametrize(
    ("max_attempts", "attempts", "retryable"),
    [(1, 1, False), (2, 1, True), (3, 2, True), (3, 3, False), (3, 4, False), (None, 10**9, True)],
)
def test_attempts_count_from_one_and_include_the_one_that_failed(max_attempts, attempts, retryable):
    assert RetryPolicy(max_attempts).retryable(OSError(), attempts) is retryable


@pytest.mark.parametrize(
    ("retry_on", "error", "matches"),
    [
        (None, KeyError(), True),
        (None, KeyboardInterrupt(), False),
        ([], KeyError(), False),
        ([OSError], OSError(), True),
        ([OSError], ConnectionResetError(), True),
        ([ConnectionError], OSError(), False),
        ([OSError, KeyError], KeyError(), True),
        ([OSError, KeyError], ValueError(), False),
        (OSError, ConnectionError(), True),
    ],
)
def test_retry_on_matches_by_isinstance(retry_on, error, matches):
    policy = RetryPolicy(retry_on=retry_on)
    assert (policy.matches(error), policy.retryable(error, 1)) == (matches, matches)


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, [1, 2, 4, 8, 16, 30, 30]),
        ({"base": 0.25, "cap": 1}, [0.25, 0.5, 1, 1]),
        ({"base": timedelta(minutes=1), "cap": timedelta(minutes=3)}, [60, 120, 180]),
        ({"base": 60}, [30, 30]),
        ({"base": 0}, [0, 0]),
    ],
)
def test_exact_backoff_doubles_from_the_base_up_to_the_cap(options, seconds):
    policy = RetryPolicy(jitter=False, **options)
    assert [policy.backoff_for(n + 1) for n in range(len(seconds))] == [timedelta(seconds=each) for each in seconds]


@pytest.mark.parametrize("attempts", [64, 1025, 10**100])
def test_backoff_never_overflows(attempts):
    assert RetryPolicy(base=1e-6, cap=86_400, jitter=False).backoff_for(attempts) == timedelta(days=1)


@pytest.mark.parametrize(("attempts", "delay"), [(1, 1), (4, 8), (20, 30)])
def test_jitter_is_uniform_over_the_upper_half_of_the_delay(attempts, delay):
    rng = random.Random(1)
    shares = sorted(RetryPolicy().backoff_for(attempts, rng).total_seconds() / delay for _ in range(1001))
    assert 0.5 <= shares[0] <= shares[-1] <= 1
    assert shares[::250] == pytest.approx([0.5, 0.625, 0.75, 0.875, 1], abs=0.03)


def test_a_policy_is_an_immutable_value():
    errors = [OSError]
    policy = RetryPolicy(base=timedelta(seconds=2), retry_on=errors)
    errors.append(KeyError)
    assert {policy} == {RetryPolicy(3, 2, 30, True, (OSError,))}
    with pytest.raises(FrozenInstanceError):
        policy.max_attempts = 9


@pytest.mark.parametrize(
    ("error", "attempts", "retryable"),
    [
        (ConnectionError(), 1, True),
        (ConnectionError(), 2, False),
        (OSError(), 4, True),
        (OSError(), 5, False),
        (KeyError(), 1, False),
    ],
)
def test_in_a_composite_the_first_match_wins_and_no_match_is_no_retry(error, attempts, retryable):
    policy = RetryPolicy.compose(RetryPolicy(2, retry_on=[ConnectionError]), RetryPolicy(5, retry_on=[OSError]))
    assert policy.retryable(error, attempts) is retryable


@pytest.mark.parametrize(("first", "second", "largest"), [(2, 5, 5), (5, 2, 5), (None, 5, None), (5, None, None)])
def test_the_cap_of_a_composite_is_that_of_its_largest_member(first, second, largest):
    assert RetryPolicy.compose(RetryPolicy(first, retry_on=[OSError]), RetryPolicy(second)).max_attempts == largest


def test_an_empty_composite_is_refused():
    with pytest.raises(DefinitionError, match="empty"):
        RetryPolicy.compose()
