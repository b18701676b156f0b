"""In a Django project with the page's settings, a new user gets one mail."""

import importlib

import django
from django.conf import settings
from django.core import mail
from django.core.management import call_command

from perdure import Worker
from perdure.contrib.django import client, database_url

settings.configure(
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "perdure.contrib.django"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "site.db",
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    },
    EMAIL_BACKEND="django.core.mail.backends.locmem.EmailBackend",
)
django.setup()
call_command("migrate", verbosity=0)

page = importlib.import_module("page")
page.sign_up("ann", "ann@example.com")
with Worker([page.onboard], url=database_url()):
    client().get(page.onboard, 1).result(30)
assert [each.to for each in mail.outbox] == [["ann@example.com"]]
