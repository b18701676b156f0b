"""The app, and what every request passes through."""

from __future__ import annotations

import os
from functools import cache
from typing import Any, cast
from wsgiref.types import WSGIApplication

from a2wsgi import ASGIMiddleware
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure._client.client import Client
from perdure._model.errors import PerdureError
from perdure._model.times import Duration, micros
from perdure._store.urls import open_database
from perdure.dashboard import _actions, _auth, _pages
from perdure.dashboard._site import Site

ROUTES = [
    Route("/", _pages.show_home),
    Route("/runs", _pages.show_runs),
    Route("/runs/retry", _actions.retry_matching, methods=["POST"]),
    Route("/runs/{id}", _pages.show_run),
    Route("/runs/{id}/calls/{position}", _pages.show_members),
    Route("/runs/{id}/retry", _actions.retry, methods=["POST"]),
    Route("/runs/{id}/cancel", _actions.cancel, methods=["POST"]),
    Route("/runs/{id}/resolve", _actions.resolve, methods=["POST"]),
    Route("/runs/{id}/send", _actions.send, methods=["POST"]),
    Route("/runs/{id}/wake", _actions.wake, methods=["POST"]),
    Route("/runs/{id}/unlock", _actions.unlock, methods=["POST"]),
    Route("/periodic", _pages.show_periodic),
    Route("/waiting", _pages.show_waiting),
    Route("/unknown", _pages.show_unknown),
    Route("/static/{digest}/{name}", _pages.show_asset),
]

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Dashboard:
    """An ASGI app that can be mounted under any prefix. It needs the database, and none of the workflows' code.

    `auth` is a hook, sync or async, that gets the Starlette request and returns `True` or a `User` to admit it; or
    `(user, password)` for HTTP Basic; or `NO_AUTH`. Pages refresh every `refresh` (0 for never), and a wait is
    flagged once it has lasted `long_wait`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        auth: _auth.Auth = None,
        read_only: bool = False,
        refresh: Duration = 5,
        long_wait: Duration = 3600,
    ) -> None:
        hook = _auth.as_hook(auth)
        every, threshold = micros(refresh, "refresh"), micros(long_wait, "long_wait", least=1)
        db = open_database(url, create=not read_only)
        self._site = Site(db, Client(db), read_only, every, threshold)
        self._app = Starlette(
            routes=ROUTES,
            middleware=[Middleware(_Door, hook)],
            exception_handlers={HTTPException: _pages.show_problem, PerdureError: _pages.show_problem},
        )
        self._app.state.site = self._site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def wsgi(self) -> WSGIApplication:
        """The same app for Flask, Django or any other WSGI host."""
        # A bridge has a thread, which would not survive a server's fork.
        bridge: Any = cache(lambda pid: ASGIMiddleware(cast(Any, self)))
        return lambda environ, start_response: bridge(os.getpid())(environ, start_response)

    def close(self) -> None:
        """Close its connections to the database."""
        self._site.client.close()


class _Door:
    """In front of the router, so that no route can be added without it."""

    def __init__(self, app: ASGIApp, hook: _auth.Hook) -> None:
        self._app, self._hook = app, hook

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # the lifespan, or a WebSocket, which matches no route
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            answer = await _auth.admit(self._hook, Request(scope))
        except HTTPException as refusal:
            answer = Response(str(refusal.detail), refusal.status_code, refusal.headers, "text/plain")
        if isinstance(answer, Response):
            return await answer(scope, receive, send_guarded)
        await self._app({**scope, "perdure.user": answer}, receive, send_guarded)
