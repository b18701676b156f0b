from django.db import transaction
from django.forms import modelform_factory
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from orders.models import Order
from orders.workflows import fulfil
from perdure import RunFinished
from perdure.contrib.django import client, send, start

OrderForm = modelform_factory(Order, fields=["email"])


@csrf_exempt  # an API with no sessions
@require_POST
def place(request: HttpRequest) -> JsonResponse:
    form = OrderForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    with transaction.atomic():  # both the order and its run, or neither
        order = form.save()
        start(fulfil(order.id, order.email), key=order.id)
    return JsonResponse({"id": order.id}, status=201)


@csrf_exempt
@require_POST
def paid(request: HttpRequest, id: int) -> JsonResponse:
    """The payment provider's webhook. The key drops a second delivery."""
    run = client().get(fulfil, get_object_or_404(Order, id=id).id)
    try:
        return JsonResponse({"new": send(run, "paid", key="payment")})
    except RunFinished:
        return JsonResponse({"error": "The order has expired."}, status=409)


def show(request: HttpRequest, id: int) -> JsonResponse:
    return JsonResponse({"id": id, "status": get_object_or_404(Order, id=id).status})
