import pytest

from perdure import step


@pytest.fixture
def effects():
    return []


@pytest.fixture
def post(effects):
    @step.at_most_once
    async def post(what: str) -> None:
        effects.append(what)

    return post
