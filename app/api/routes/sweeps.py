"""Sweeps on request, for a scheduler such as cron, Quartz or ElasticJob to drive."""

import msgspec
from fastapi import APIRouter, Response
from msgspec import Struct

from app.api.call import Call, answer
from app.api.routing import KeyedRoute
from app.orders.errors import Invalid
from app.schemas.answers import Sweep
from app.schemas.requests import MOST_SHARDS, NewSweep
from app.upkeep.full_sweep import Shard, full_sweep

CONTEXT = "shardingContext"


class ShardingContext(Struct, rename="camel"):
    """The header in which ElasticJob's HTTP job says which shard a call is for."""

    sharding_item: int
    sharding_total_count: int
    job_parameter: str | None = None


class SweepRoute(KeyedRoute):
    """Also takes a sweep key, even as the job's parameter: ElasticJob can't send Authorization."""

    async def admit(self, call: Call) -> None:
        context = _context(call)
        given = context and context.job_parameter
        caller = await call.service.keyring.with_key(given.strip()) if given else None
        if caller and caller.role == "sweep":
            call.caller = caller
        else:
            await super().admit(call)


router = APIRouter(prefix="/v1", tags=["Monitoring"], route_class=SweepRoute)


@router.post("/sweeps", summary="End overdue orders now", response_model=Sweep)
async def create_sweep(call: Call, body: NewSweep | None = None) -> Response:
    """Look at every pending order of a shard. Safe at any time, beside workers and other sweeps.

    With no body, the shard is that of ElasticJob's `shardingContext` header, or else all orders.
    A key from `SWEEP_KEYS` is enough, as the bearer key or as that header's `jobParameter`.
    """
    shard = Shard(body.shard, body.shards) if body else _shard_in_header(call)
    swept = await full_sweep(call.service.ledger, call.service.expiry, shard=shard)
    return answer(Sweep.of(swept, shard=shard.number, shards=shard.of))


def _context(call: Call) -> ShardingContext | None:
    try:
        return msgspec.json.decode(call.headers[CONTEXT], type=ShardingContext)
    except (KeyError, msgspec.DecodeError, RecursionError):
        return None


def _shard_in_header(call: Call) -> Shard:
    if CONTEXT not in call.headers:
        return Shard()
    context = _context(call)
    if not context or not 0 <= context.sharding_item < context.sharding_total_count <= MOST_SHARDS:
        rule = f"0 <= shardingItem < shardingTotalCount <= {MOST_SHARDS}"
        raise Invalid(CONTEXT, f"must be a JSON object in which {rule}")
    return Shard(context.sharding_item, context.sharding_total_count)
