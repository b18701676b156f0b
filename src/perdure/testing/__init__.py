"""Test workflows on the real engine, under a clock that the test owns."""

from perdure.testing._simulator import Simulator
from perdure.testing._trace import TraceEvent

__all__ = ["Simulator", "TraceEvent"]
