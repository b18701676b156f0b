"""Carries the starter's trace into a run."""


def starting_notes() -> str | None:
    return None
