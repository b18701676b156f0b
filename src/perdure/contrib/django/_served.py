"""What `manage.py perdure worker` serves. Each of its processes imports this anew."""

import django
from django.apps import apps

from perdure.contrib.django._workers import make_worker

if not apps.ready:
    django.setup()

worker = make_worker()
