import pytest

from perdure import Client
from tests.support.postgres import PostgresCluster, PostgresNotInstalled
from tests.support.proxy import Proxy, port_of, through
from tests.support.services import missing


@pytest.fixture
def serve(workers, ledger):
    """Starts a worker process for `tests.faults.flows`."""
    return lambda url, lease=60: workers.start("tests.faults.flows", url, "--lease", lease)


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


@pytest.fixture
def direct(postgres_url):
    """A client that no fault reaches."""
    with Client(postgres_url) as client:
        yield client


@pytest.fixture
def proxy(postgres_url):
    """In front of the test's schema, which `.url` reaches through it."""
    with Proxy(port_of(postgres_url)) as proxy:
        proxy.url = through(postgres_url, proxy.port)
        yield proxy


@pytest.fixture(scope="module")
def own_cluster():
    """A server that a test may stop, whose log it may read, and whose statistics change only when it says so."""
    try:
        cluster = PostgresCluster({"autovacuum": "off", "log_line_prefix": ""})
    except PostgresNotInstalled as error:
        missing(str(error))
    with cluster:
        yield cluster
