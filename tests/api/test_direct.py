"""The quick way to an endpoint skips nothing that its route declares."""

import httpx
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.routing import APIRoute

from app.api.direct import calling_directly
from app.schemas.requests import Remark


class DirectRoute(APIRoute):
    def get_route_handler(self):
        return calling_directly(self.dependant, super().get_route_handler())


async def test_a_routes_dependency_still_runs():
    async def refuse():
        raise HTTPException(403)

    app = FastAPI()
    app.router.route_class = DirectRoute

    @app.post("/guarded", dependencies=[Depends(refuse)])
    @app.post("/plain")
    async def endpoint(call: Request, body: Remark):
        return Response(body.note)

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://a") as client:
        assert (await client.post("/plain", json={"note": "hello"})).text == "hello"
        assert (await client.post("/guarded", json={"note": "hello"})).status_code == 403
