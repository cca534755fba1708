"""The first page and the interactive reference. Both link relatively, for any path prefix."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from app.api.pages import assets
from app.api.pages.render import render
from app.api.routing import OpenRoute

router = APIRouter(route_class=OpenRoute, include_in_schema=False)
router.add_api_route(f"/{assets.ROUTE}", assets.serve_asset)

# Looser than that of our own pages: Swagger UI has inline styles and images, and writes HTML.
_SWAGGER_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; frame-ancestors 'none'"
)


@router.api_route("/", methods=["GET", "HEAD"])
async def show_home() -> Response:
    return render("home.html")


@router.api_route("/docs", methods=["GET", "HEAD"])
async def show_docs() -> Response:
    response = render("docs.html")
    response.headers["Content-Security-Policy"] = _SWAGGER_POLICY
    return response


@router.get("/docs/")
async def drop_the_docs_slash() -> Response:
    return RedirectResponse("../docs")
