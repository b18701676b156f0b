"""The example's settings, with what makes life harder for the app."""

from config.settings import *  # noqa: F403
from config.settings import DATABASES, INSTALLED_APPS

INSTALLED_APPS += ["probes"]
DATABASES["default"] |= {"ATOMIC_REQUESTS": True, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
PERDURE = {"WORKER": {"concurrency": 1, "lifespan": "probes.workflows.lifespan"}}
