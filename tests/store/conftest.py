from contextlib import closing

import pytest

from perdure import Client
from perdure._store.urls import open_database


@pytest.fixture
def db(url):
    with closing(open_database(url)) as db:
        yield db


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client
