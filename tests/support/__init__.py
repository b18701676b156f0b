"""What the tests, fault runs and benchmarks share."""
