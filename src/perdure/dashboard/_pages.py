"""The routes that show something. Starlette runs each on a thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from perdure._model.errors import DatabaseError, InvalidState, RunNotFound, UsageError
from perdure._store import overview
from perdure._store.database import Session
from perdure.dashboard import _params
from perdure.dashboard._presenters import home, periodic, run, runs, unknown, waiting
from perdure.dashboard._site import Site, assets, link, render

_STATUS = {RunNotFound: 404, InvalidState: 409, UsageError: 400, DatabaseError: 503}
_TITLES = {403: "Not allowed", 404: "Not found", 409: "The run has moved on", 503: "The database cannot be used"}


def _page(request: Request, name: str, here: str, present: Callable[[Session, int], object], **more: Any) -> Response:
    """`here` is the address that the page refreshes itself from."""
    page, now = Site.of(request).read(present)
    query = _query(request) if request.method != "POST" else ""
    return render(request, f"{name}.html", now, page=page, here=f"{here}?{query}" if query else here, **more)


def _query(request: Request) -> str:
    return str(request.query_params)


def show_home(request: Request) -> Response:
    limits = {"cap": overview.CAP, "troubled": home.TROUBLED}
    return _page(request, "overview", link(request), home.present, **limits)


def search(request: Request, params: _params.Params, page: str = "before") -> _params.Search:
    found = _params.search(params, page)
    if (typed := found.wanted.key) is None:
        return found
    key, _ = Site.of(request).read(lambda db, now: runs.meant_key(db, typed))
    return found._replace(wanted=found.wanted._replace(key=key))


def show_runs(request: Request) -> Response:
    site, params = Site.of(request), request.query_params
    values: dict[str, Any] = {"chosen": {name: params.get(name, "") for name in _params.FIELDS}, "params": params}
    try:
        wanted, reason, limit = search(request, params)
    except UsageError as error:
        return render(request, "runs.html", 0, 400, page=None, refusal=str(error), **values)
    page, now = site.read(lambda db, now: runs.present(db, wanted, reason, limit))
    key = wanted.key or ""
    if key and not page.runs and site.read(lambda db, now: overview.briefs(db, [key]))[0]:
        return RedirectResponse(link(request, "runs", key), 303)  # it was a run's id
    return render(request, "runs.html", now, page=page, here=f"{link(request, 'runs')}?{_query(request)}", **values)


def show_run(request: Request, **more: Any) -> Response:
    id, upto = request.path_params["id"], _params.number(request.query_params, "upto", 1)
    return _page(request, "run", link(request, "runs", id), lambda db, now: run.present(db, now, id, upto), **more)


def show_members(request: Request) -> Response:
    id, params = request.path_params["id"], request.query_params
    position = _params.number(request.path_params, "position") or 0
    upto, first = _params.number(params, "upto", 1), _params.number(params, "first") or 0
    here = link(request, "runs", id, "calls", position)
    return _page(request, "members", here, lambda db, now: runs.members(db, now, id, position, upto, first))


def show_periodic(request: Request) -> Response:
    params = request.query_params
    after = _params.text(params, "schedules") or "", _params.cursor(params, "repeats") or (0, "")
    here = link(request, "periodic")
    return _page(request, "periodic", here, lambda db, now: periodic.present(db, now, *after), ticks=periodic.TICKS)


def show_waiting(request: Request) -> Response:
    workflow, threshold = _params.text(request.query_params, "workflow"), Site.of(request).long_wait
    asked = threshold, workflow, _params.cursor(request.query_params, "after") or (0, "")
    here = link(request, "waiting")
    return _page(request, "waiting", here, lambda db, now: waiting.present(db, now, *asked), workflow=workflow)


def show_unknown(request: Request) -> Response:
    wanted = _params.search({"before": request.query_params.get("before", "")}).wanted
    return _page(request, "unknown", link(request, "unknown"), lambda db, now: unknown.present(db, now, wanted))


def show_asset(request: Request) -> Response:
    asset = assets().get(request.path_params["name"])
    if asset is None:
        raise HTTPException(404)
    # During a deploy, an old process may be asked for a new file, and its answer must not be kept.
    caching = "private, max-age=31536000, immutable" if request.path_params["digest"] == asset.digest else "no-store"
    return Response(asset.content, media_type=asset.type, headers={"Cache-Control": caching})


def status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 400)


def show_problem(request: Request, error: Exception) -> Response:
    status = status_of(error)
    message = str(error.detail if isinstance(error, HTTPException) else error)
    if message == "Not Found":
        message = "The dashboard has no page at this address."
    # An outage passes, so its page goes on asking for the one that was wanted.
    here = f"?{_query(request)}" if status == 503 and request.method == "GET" else ""
    title = _TITLES.get(status, "That cannot be done")
    response = render(request, "problem.html", 0, status, title=title, message=message, here=here)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
