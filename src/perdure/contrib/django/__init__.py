"""Perdure as a Django app: add "perdure.contrib.django" to INSTALLED_APPS."""

from perdure.contrib.django._clients import client, send, start, start_many
from perdure.contrib.django._settings import database_url
from perdure.contrib.django._workers import make_worker

__all__ = ["client", "database_url", "make_worker", "send", "start", "start_many"]
