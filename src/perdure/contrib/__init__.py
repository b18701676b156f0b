"""Glue for frameworks. Each package here imports its own, and nothing else in Perdure does."""
