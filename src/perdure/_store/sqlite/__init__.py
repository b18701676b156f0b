"""SQLite, from the standard library: one file, shared by the processes of one host."""

from perdure._store.sqlite.database import SQLite

__all__ = ["SQLite"]
