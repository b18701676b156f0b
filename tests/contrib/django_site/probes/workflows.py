from contextlib import nullcontext

from asgiref.sync import sync_to_async
from django.db import connection
from orders.models import Order

from perdure import RetryPolicy, resource, schedule, step, workflow

used = []


def lifespan():
    return nullcontext("from the lifespan")


def count_and_note_the_connection():
    count = Order.objects.count()
    used.append(connection.connection)
    return count


@step.idempotent(retry=RetryPolicy(max_attempts=1))
def count() -> int:
    return count_and_note_the_connection()


@step.idempotent(retry=RetryPolicy(max_attempts=1))
async def count_async() -> int:
    await Order.objects.acount()
    return await sync_to_async(count_and_note_the_connection)()


@step.idempotent
def shared() -> str:
    return resource(str)


@workflow
async def counting(awaited: bool) -> int:
    return await (count_async() if awaited else count())


@workflow
async def sharing() -> str:
    return await shared()


yearly = schedule(sharing, cron="0 0 1 1 *")
