"""Styles, scripts and icons, served from memory."""

import hashlib
from pathlib import Path

from fastapi import Response

from app.api.problems import Problem

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOLDER = Path(__file__).parent / "static"
_FILES = {
    path.relative_to(_FOLDER).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
    for path in sorted(_FOLDER.rglob("*"))
    if path.suffix in _TYPES
}
# One version for all, as a folder in the URL, so that a script's imports are versioned too.
VERSION = hashlib.sha256(repr(sorted(_FILES.items())).encode()).hexdigest()[:12]

# Pages link to this relatively, so that they work behind any path prefix.
ROUTE = "assets/{version}/{name:path}"


def asset_link(name: str) -> str:
    return f"assets/{VERSION}/{name}"


def asset_names(folder: str, suffix: str) -> list[str]:
    return [name for name in _FILES if name.startswith(folder) and name.endswith(suffix)]


def asset_text(name: str) -> str:
    """With the line ends that a browser gives inline text before it takes its hash."""
    return _FILES[name][0].decode().replace("\r\n", "\n")


async def serve_asset(version: str, name: str) -> Response:
    if name not in _FILES:
        raise Problem("not_found")
    content, media_type = _FILES[name]
    # During a rolling upgrade another release's page may ask. Its URL must not keep our file.
    caching = "public, max-age=31536000, immutable" if version == VERSION else "no-store"
    headers = {"Cache-Control": caching, "X-Content-Type-Options": "nosniff"}
    return Response(content, headers=headers, media_type=media_type)
