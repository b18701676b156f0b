"""Inside the engine, durations and instants are whole microseconds; instants count from the Unix epoch."""

from datetime import UTC, datetime, timedelta

from perdure._model.errors import UsageError

Duration = float | timedelta

SECOND = 1_000_000
LONGEST = 1000 * 365 * 86_400 * SECOND  # keeps every deadline inside `datetime`'s range
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def micros(duration: object, what: str, *, least: int | None = 0) -> int:
    """Check a user's duration. `least` is 1 for one that must be positive, and None for one of either sign."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise UsageError(f"{what} must be seconds or a timedelta, not {duration!r:.60}.")
    if not abs(seconds) <= LONGEST / SECOND:
        raise UsageError(f"{what} must be a finite time under 1,000 years, not {duration!r:.60}.")
    value = duration // _MICROSECOND if isinstance(duration, timedelta) else round(seconds * SECOND)
    if least is not None and value < least:
        raise UsageError(f"{what} must be {'more than zero' if least else 'zero or more'}, not {duration!r}.")
    return value


def instant(moment: object, what: str) -> int:
    if not isinstance(moment, datetime):
        raise UsageError(f"{what} must be a datetime with a time zone, not {moment!r:.60}.")
    if moment.utcoffset() is None:
        raise UsageError(
            f"{what} is a naive datetime ({moment}), which means another moment on each host. "
            "Give it a time zone, as in datetime(..., tzinfo=UTC)."
        )
    return (moment - _EPOCH) // _MICROSECOND


def as_datetime(at: int) -> datetime:
    return _EPOCH + timedelta(microseconds=at)


def maybe_datetime(at: int | None) -> datetime | None:
    return None if at is None else as_datetime(at)


def spelled(duration: int) -> str:
    """An exact short form, such as `2d`, `1h30m` or `0.25s`. Timers are named by it, so it must never change."""
    seconds, fraction = divmod(duration, SECOND)
    text = ""
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        count, seconds = divmod(seconds, size)
        if count:
            text += f"{count}{unit}"
    if fraction:
        return f"{text}{seconds}.{f'{fraction:06}'.rstrip('0')}s"
    return f"{text}{seconds}s" if seconds or not text else text
