"""The deterministic loop that runs a body, and the calls that a body can make. No I/O."""
