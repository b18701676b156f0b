"""Test workflows on the real engine, under a clock that the test owns."""

from perdure.testing._explorer import CrashFailure, explore_crashes
from perdure.testing._simulator import Simulator
from perdure.testing._steps import run_step
from perdure.testing._trace import TraceEvent

__all__ = ["CrashFailure", "Simulator", "TraceEvent", "explore_crashes", "run_step"]
