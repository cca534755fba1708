"""Sweeps on request, for a scheduler such as cron, Quartz or ElasticJob to drive."""

from typing import Self

import msgspec
from fastapi import APIRouter, Response
from msgspec import Struct
from pydantic import BaseModel, Field, model_validator

from app.api.call import Call, answer
from app.api.requests import Strict, example
from app.api.routing import KeyedRoute, has_key_among, is_among
from app.orders.refusals import Invalid
from app.upkeep.sweep import MOST_SHARDS, Shard, sweep

CONTEXT = "shardingContext"


class ShardingContext(Struct, rename="camel"):
    """The header in which ElasticJob's HTTP job says which shard a call is for."""

    sharding_item: int
    sharding_total_count: int
    job_parameter: str | None = None


class SweepRoute(KeyedRoute):
    """Also takes a sweep key, even as the job's parameter: ElasticJob can't send Authorization."""

    def admit(self, call: Call) -> None:
        keys, context = call.service.settings.sweep_keys, _context(call)
        parameter = (context.job_parameter or "") if context else ""
        if not (has_key_among(call, keys) or is_among(parameter, keys)):
            super().admit(call)


router = APIRouter(prefix="/v1", tags=["Monitoring"], route_class=SweepRoute)


class NewSweep(Strict):
    model_config = example(shard=0, shards=2)

    shards: int = Field(
        1, strict=True, ge=1, le=MOST_SHARDS, description="How many share the orders."
    )
    shard: int = Field(0, strict=True, ge=0, description="Which this is, from 0.")

    @model_validator(mode="after")
    def _check_shard(self) -> Self:
        if self.shard >= self.shards:
            raise Invalid("shard", f"counts from 0, so must be less than shards ({self.shards})")
        return self


class Sweep(BaseModel):
    ok: bool = Field(description="Nothing in this shard is still overdue.")
    shard: int
    shards: int
    cancelled: int
    ended_by_calls: int = Field(description="Always 0 here: the workers call providers.")
    still_pending: int = Field(description="Past their deadline, in their grace or not.")
    overdue: int


@router.post("/sweeps", summary="End overdue orders now", response_model=Sweep)
async def create_sweep(call: Call, body: NewSweep | None = None) -> Response:
    """Look at every pending order of a shard. Safe at any time, beside workers and other sweeps.

    With no body, the shard is that of ElasticJob's `shardingContext` header, or else all orders.
    A key from `SWEEP_KEYS` is enough, as the bearer key or as that header's `jobParameter`.
    """
    shard = Shard(body.shard, body.shards) if body else _shard_in_header(call)
    swept = await sweep(call.service.ledger, call.service.expiry, shard=shard)
    which = {"shard": shard.number, "shards": shard.of}
    return answer({"ok": swept.ok} | which | msgspec.structs.asdict(swept))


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
