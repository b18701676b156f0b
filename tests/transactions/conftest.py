import sqlite3
from contextlib import closing

import psycopg
import pytest

from perdure import Client


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


@pytest.fixture
def connect(url):
    """Opens connections of the application's own, with the driver's defaults. They are closed after the test."""
    opened = []

    def connect(**options):
        if url.startswith("sqlite"):
            opened.append(sqlite3.connect(url.removeprefix("sqlite:///"), **options))
        else:
            address, _, schema = url.rpartition("schema=")
            opened.append(psycopg.connect(address[:-1], options=f"-c search_path={schema}", **options))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.close()


@pytest.fixture
def query(url, connect):
    """Runs one statement in a transaction of its own, and gives the first column."""

    def query(statement):
        with closing(connect(**({"check_same_thread": False} if "sqlite" in url else {}))) as connection:
            cursor = connection.execute(statement)
            found = [row[0] for row in cursor] if cursor.description else None
            connection.commit()
            return found

    return query
