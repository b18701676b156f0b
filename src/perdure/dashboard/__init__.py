"""The dashboard: an ASGI app that shows the inside of every run, and mends those that are stuck."""

try:
    from perdure.dashboard._app import Dashboard
    from perdure.dashboard._auth import NO_AUTH, User
except ModuleNotFoundError as error:
    error.add_note("The dashboard needs an extra. Install it: pip install 'perdure[dashboard]'")
    raise

__all__ = ["NO_AUTH", "Dashboard", "User"]
