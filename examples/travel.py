"""A trip that is booked whole or not at all: a failure or a cancellation gives back what was booked.

python -m examples.travel
"""

import asyncio
from contextlib import AsyncExitStack
from tempfile import TemporaryDirectory

import perdure
from perdure import AUTO, step, workflow


class SoldOut(Exception):
    """The supplier refused, so nothing was booked."""


@step.keyed(no_effect_on=[SoldOut])
async def book(part: str, city: str, idempotency_key: str = AUTO) -> str:
    if (part, city) == ("car", "Venice"):
        raise SoldOut(f"no {part} in {city}")
    print(f"booked a {part} for {city}")
    return f"{part}-{idempotency_key[:8]}"


@step.idempotent
async def release(booking: str) -> None:
    print(f"released {booking}")


@step.at_most_once
async def send_itinerary(bookings: list[str]) -> None:
    print(f"sent the itinerary: {', '.join(bookings)}")


@workflow(on_error="fail")
async def trip(city: str) -> list[str]:
    async def reserve(part: str) -> str:
        # A booking in flight returns even if this task is cancelled meanwhile, so the next line never misses one.
        booking = await book(part, city)
        undo.push_async_callback(release, booking)
        return booking

    async with AsyncExitStack() as undo:
        flight = await reserve("flight")
        async with asyncio.TaskGroup() as group:
            hotel, car = group.create_task(reserve("hotel")), group.create_task(reserve("car"))
        bookings = [flight, hotel.result(), car.result()]
        await send_itinerary(bookings)
        undo.pop_all()
    return bookings


def main() -> None:
    with TemporaryDirectory() as folder:
        for city in ("Lisbon", "Venice"):
            try:
                perdure.run(trip(city), url=f"sqlite:///{folder}/travel.db")
            except perdure.RunFailed as error:
                print(error)


if __name__ == "__main__":
    main()
