"""Reminders: further timers on an order, each of which fires one event."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.routing import KeyedRoute, OrderId
from app.orders.reminder_service import list_reminders
from app.schemas import answers, fields
from app.schemas.requests import ReminderTime

router = APIRouter(prefix="/v1/orders/{id}/reminders", tags=["Reminders"], route_class=KeyedRoute)

Name = Annotated[fields.ReminderName, Path(openapi_examples={"nudge": {"value": "nudge"}})]


@router.put(
    "/{name}",
    summary="Set a reminder",
    response_model=answers.Reminder,
    openapi_extra=refuses("order_not_found", "too_many_reminders"),
)
async def put_reminder(call: Call, id: OrderId, name: Name, body: ReminderTime) -> Response:
    """It replaces any of the same name. The same body again never fires it twice."""
    reminder = await call.service.reminder_service.put(id, body.draft(name))
    return answer(answers.Reminder.of(reminder))


@router.get(
    "",
    summary="List an order's reminders",
    response_model=answers.ReminderPage,
    openapi_extra=refuses("order_not_found"),
)
async def get_reminders(call: Call, id: OrderId) -> Response:
    """Oldest first, all on one page."""
    reminders = await list_reminders(call.service.database, id)
    return answer(answers.ReminderPage.of(data=reminders, next_cursor=None))


@router.delete(
    "/{name}",
    summary="Drop a reminder",
    response_model=answers.Reminder,
    openapi_extra=refuses("order_not_found", "reminder_not_found", "invalid_request"),
)
async def delete_reminder(call: Call, id: OrderId, name: Name) -> Response:
    """Once the answer says `dropped`, it never fires. If it says `fired`, you were too late."""
    return answer(answers.Reminder.of(await call.service.reminder_service.drop(id, name)))
