"""The pages."""

from __future__ import annotations

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from perdure._store import overview
from perdure.dashboard._site import Site, render


def home(request: Request) -> Response:
    counts, now = Site.of(request).read(lambda session, now: overview.counts(session))
    return render(request, "overview.html", now, counts=counts)


def problem(request: Request, error: Exception) -> Response:
    return Response(str(error), error.status_code if isinstance(error, HTTPException) else 503, media_type="text/plain")


ROUTES = [Route("/", home)]
