"""Definitions, policies, records and the codec. Pure: no I/O, clock or threads."""
