"""PostgreSQL, through psycopg 3: a schema of its own, shared by any number of hosts."""

from perdure._store.postgres.database import Postgres

__all__ = ["Postgres"]
