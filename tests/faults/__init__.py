"""Faults of leases and of the database, met by real processes."""
