"""The real engine under seeded faults, judged from outside. Run `python -m tests.simulation --help`."""
