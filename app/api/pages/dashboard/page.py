"""The dashboard's shell. It holds no data, so it needs no key: its script calls the public API."""

from fastapi.responses import HTMLResponse

from app.api.pages.assets import asset_link, asset_names
from app.api.pages.render import render
from app.kit.currencies import EXPONENTS

# The shared ones first, so that a view's own can override them.
_STYLES = sorted(asset_names("console/", ".css"), key=lambda name: "/shared/" not in name)


def shell(name: str | None) -> HTMLResponse:
    values = {"name": name, "styles": _STYLES, "exponents": EXPONENTS}
    return render("dashboard.html", 200, asset=_link_from_beside_the_api, **values)


def _link_from_beside_the_api(name: str) -> str:
    return f"dashboard/{asset_link(name)}"
