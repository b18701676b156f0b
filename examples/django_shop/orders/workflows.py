from datetime import timedelta

from django.core.mail import send_mail

from perdure import ReceiveTimeout, receive, step, workflow


@step.idempotent
def set_status(order_id: int, status: str) -> None:
    from orders.models import Order  # here, so that a plain `perdure check` can import this file without Django's setup

    Order.objects.filter(id=order_id).update(status=status)


@step.at_most_once
def email_receipt(order_id: int, email: str) -> None:
    send_mail(f"Receipt for order {order_id}", "Thank you.", "shop@example.com", [email])


@workflow
async def fulfil(order_id: int, email: str) -> None:
    try:
        await receive("paid", timeout=timedelta(days=3))
    except ReceiveTimeout:
        await set_status(order_id, "expired")
    else:
        await email_receipt(order_id, email)
        await set_status(order_id, "fulfilled")
