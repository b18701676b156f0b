"""A private PgBouncer in transaction mode, in front of a PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from tests.support.postgres import _OWNER, free_port
from tests.support.proxy import port_of, through
from tests.support.waiting import eventually

_SETTINGS = """\
[databases]
* = host=127.0.0.1 port={target}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
default_pool_size = {pool_size}
max_client_conn = 500
; Hand out the server connections in turn, so that whatever leans on a session's state fails at once.
server_round_robin = 1
server_login_retry = 1
"""


class PgBouncerNotInstalled(RuntimeError):
    """The program was not found."""


@contextmanager
def pgbouncer(url: str, pool_size: int = 4) -> Iterator[str]:
    """`url`, by way of a pooler that runs until the end of the block."""
    program = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if program is None:
        raise PgBouncerNotInstalled("PgBouncer was not found: install it (apt install pgbouncer)")
    port, login = free_port(), conninfo_to_dict(url.partition("?")[0])
    with tempfile.TemporaryDirectory(prefix="perdure-pgbouncer-") as name:
        folder = Path(name)
        (folder / "pgbouncer.ini").write_text(_SETTINGS.format(target=port_of(url), port=port, pool_size=pool_size))
        (folder / "users.txt").write_text(f'"{login["user"]}" "{login.get("password", "")}"\n')
        if _OWNER:  # like PostgreSQL, it refuses to run as root
            for path in (folder, *folder.iterdir()):
                shutil.chown(path, _OWNER["user"], _OWNER["group"])
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen([program, "pgbouncer.ini"], cwd=folder, stdout=log, stderr=log, **_OWNER)

        def listening() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"PgBouncer did not start:\n{(folder / 'log').read_text()}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listening)
            yield through(url, port)
        finally:
            process.kill()
            process.wait()
