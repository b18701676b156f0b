"""Benchmarks of Perdure beside its Python peers: `python -m bench --help`."""
