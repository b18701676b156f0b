"""What a body must not touch, because a replay would see something else or do it again."""

from __future__ import annotations

import ast
import functools
import inspect
import logging
import os
import pkgutil
import random
from collections.abc import Iterator
from contextlib import suppress
from types import MethodType
from typing import Any

from perdure._check.findings import Finding, at
from perdure._check.project import is_optional, run_by
from perdure._check.source import quoted
from perdure._check.values import Function, among, has_type, is_a
from perdure._model.steps import Step

CLOCK, RANDOM, ENVIRONMENT, FILES, NETWORK, SLEEP, THREADS, AS_COMPLETED = (
    "PD301", "PD302", "PD303", "PD304", "PD305", "PD306", "PD307", "PD310"
)  # fmt: skip

_MESSAGES = {
    CLOCK: "reads the clock, which a replay would read differently. Use perdure.now().",
    RANDOM: "is random, so a replay would get another value. Use perdure.uuid4() or perdure.rng().",
    ENVIRONMENT: "reads the environment, which differs between workers. Read it in a step, or pass it as an argument.",
    FILES: "uses a file, and would do so again on each replay. Move it into a step.",
    NETWORK: "reaches outside the run, and would do so again on each replay. Move it into a step.",
    SLEEP: "blocks every run on the worker, and again on each replay. Use `await perdure.sleep(...)`.",
    THREADS: "starts a thread or a process, which a replay cannot repeat. Make the work a step: a def gets a thread.",
    AS_COMPLETED: "gives an order that a replay cannot repeat. Use perdure.as_completed.",
}

_NAMES = {
    CLOCK: {
        "time": "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns process_time",
        "datetime": "datetime.now datetime.utcnow datetime.today date.today",
    },
    RANDOM: {
        "uuid": "uuid1 uuid4 uuid6 uuid7",
        "os": "urandom",
        "random": "SystemRandom",
        "secrets": "token_bytes token_hex token_urlsafe randbelow",
    },
    ENVIRONMENT: {
        "os": "getenv putenv getcwd getpid getlogin path.expandvars",
        "socket": "gethostname",
        "platform": "node",
        "pathlib": "Path.cwd Path.home",
    },
    FILES: {
        "builtins": "open input",
        "os": "open listdir scandir walk stat remove unlink rename replace mkdir makedirs rmdir",
        "os.path": "exists isfile isdir getsize getmtime",
        "pathlib:Path": "open read_text read_bytes write_text write_bytes exists is_file is_dir iterdir glob rglob "
        "stat mkdir touch unlink rename rmdir",
        "shutil": "copy copy2 copyfile copytree move rmtree",
        "glob": "glob iglob",
        "tempfile": "mkstemp mkdtemp TemporaryFile NamedTemporaryFile TemporaryDirectory",
        "sqlite3": "connect Connection.execute",
    },
    NETWORK: {
        "socket": "socket create_connection getaddrinfo gethostbyname",
        "urllib.request": "urlopen urlretrieve",
        "http.client": "HTTPConnection HTTPSConnection",
        "smtplib": "SMTP SMTP_SSL",
        "subprocess": "run call check_call check_output getoutput Popen",
        "os": "system popen",
        "asyncio": "open_connection create_subprocess_exec create_subprocess_shell",
        "perdure": "resource",
    },
    SLEEP: {"time": "sleep"},
    THREADS: {
        "threading": "Thread Timer",
        "asyncio": "to_thread",
        "concurrent.futures": "ThreadPoolExecutor ProcessPoolExecutor Executor.map ThreadPoolExecutor.submit",
        "multiprocessing": "Process Pool",
    },
    AS_COMPLETED: {"asyncio": "as_completed"},
}
# These are harmless once they are given a time or a seed, which is their argument at this position.
_UNLESS_GIVEN = {
    "time.localtime": (CLOCK, 0),
    "time.gmtime": (CLOCK, 0),
    "time.ctime": (CLOCK, 0),
    "time.strftime": (CLOCK, 1),
    "random.Random": (RANDOM, 0),
}
# Libraries that may not be installed are known by name.
_CLIENTS = {"httpx", "requests", "aiohttp", "urllib3", "psycopg", "psycopg2", "asyncpg"}
_SENDERS = {"", "Client", "AsyncClient", "Session", "ClientSession", "Connection", "AsyncConnection"}
_VERBS = {"get", "post", "put", "patch", "delete", "head", "request", "send", "stream", "connect", "execute"}


@functools.cache
def _known() -> dict[object, tuple[str, int | None]]:
    wanted: dict[str, tuple[str, int | None]] = dict(_UNLESS_GIVEN)
    for code, owners in _NAMES.items():
        wanted |= {f"{owner}.{name}": (code, None) for owner, names in owners.items() for name in names.split()}
    known = {}
    for name, entry in wanted.items():
        with suppress(AttributeError, ImportError):  # not every Python has them all
            known[pkgutil.resolve_name(name)] = entry
    return known


def _code_of(callee: Any, given: int) -> str | None:
    if not (is_a(callee, type) or type(callee).__module__ == "builtins") or not callable(callee):
        return None
    owner = None if is_a(callee, type) else getattr(callee, "__self__", None)
    if is_a(owner, random.Random):  # the module's own generator, or another that outlives the run
        return RANDOM
    unbound = callee.__func__ if type(callee) is MethodType else None
    if owner is not None and inspect.isbuiltin(callee):
        unbound = getattr(type(owner), callee.__name__, None)
    for candidate in (callee, unbound):
        if candidate in _known():
            code, position = _known()[candidate]
            return code if position is None or given <= position else None
    library = str(getattr(callee, "__module__", "")).partition(".")[0]
    sender, _, verb = getattr(callee, "__qualname__", "").rpartition(".")
    return NETWORK if library in _CLIENTS and sender in _SENDERS and verb in _VERBS else None


def hazard(function: Function, call: ast.Call) -> tuple[str, str] | None:
    """The code of what is wrong with this call in a body, and what to name as the cause."""
    callee = function.value(call.func)
    if code := _code_of(callee, len(call.args) + len(call.keywords)):
        return code, f"{quoted(call.func)}()"
    if isinstance(call.func, ast.Attribute) and call.func.attr == "run_in_executor":
        return THREADS, "run_in_executor()"
    for factory in list(run_by(call, callee))[1:]:
        if code := _code_of(factory, 0):
            return code, f"A default of {quoted(call.func)}, {getattr(factory, '__name__', 'its factory')}(),"
    return None


def is_logging(function: Function, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    owner = function.value(node.func.value) if isinstance(node.func, ast.Attribute) else None
    logs = owner is logging or has_type(owner, logging.Logger | logging.LoggerAdapter)
    return logs or among(function.value(node.func), print)


def check_hazards(function: Function) -> Iterator[Finding]:
    for node in function.nodes:
        if not isinstance(node, ast.Call | ast.Name | ast.Attribute):
            continue
        found = None
        if isinstance(node, ast.Call):
            found = hazard(function, node)
            yield from _plain_function(function, node)
        elif function.value(node) is os.environ and isinstance(node.ctx, ast.Load):
            found = ENVIRONMENT, quoted(node)
        if found is None or is_optional(function, node):
            continue
        code, cause = found
        only_logged = any(is_logging(function, outer) for outer in function.source.ancestors(node))
        if not (only_logged and code in (CLOCK, RANDOM, ENVIRONMENT)):
            yield at(function, node, code, f"{cause} {_MESSAGES[code]}")


def _plain_function(function: Function, call: ast.Call) -> Iterator[Finding]:
    match function.origin(call.func):
        case ast.Attribute(value=step, attr="fn") if is_a(function.value(step), Step):
            name = quoted(step)
            problem = f"{name}.fn() bypasses the engine, so it runs again on each replay. Use `await {name}(...)`."
            yield at(function, call, "PD308", problem)
