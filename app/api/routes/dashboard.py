"""The operator's page, and the files that it loads."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from app.api.call import Call
from app.api.pages import assets
from app.api.pages.dashboard.page import shell
from app.api.routing import OpenRoute

router = APIRouter(prefix="/dashboard", route_class=OpenRoute, include_in_schema=False)
router.add_api_route(f"/{assets.ROUTE}", assets.serve_asset)


@router.api_route("", methods=["GET", "HEAD"])
async def show_dashboard(call: Call) -> Response:
    return shell(call.service.settings.name)


@router.get("/")
async def drop_the_slash() -> Response:
    """The page's relative links resolve from one address only."""
    return RedirectResponse("../dashboard")
