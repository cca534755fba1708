"""Checks of the payment providers: one call to each that changes nothing."""

import asyncio

from app.outbound.http import Outbound, describe
from app.providers.base import NoAnswer, Provider, Throttled
from app.providers.registry import make_providers
from app.settings import PREFIX, Settings
from app.tools.doctor.finding import Finding

CALL_SECONDS = 8


async def check_providers(settings: Settings) -> list[Finding]:
    providers = make_providers(settings).values()
    found = await asyncio.gather(*(_try_key(each, settings.provider_proxy) for each in providers))
    return found + [
        Finding(f"{each.name} {subject}", "warning", detail, remedy)
        for each in providers
        for subject, detail, remedy in each.advice()
    ]


async def _try_key(provider: Provider, proxy: str | None) -> Finding:
    name = provider.name
    if not provider.can_close:
        return Finding(name, "skipped", "no key for calls is set, so no checkout is closed")
    outbound = Outbound(proxy)
    try:
        async with asyncio.timeout(CALL_SECONDS):
            mode = await provider.try_key(outbound.session)
    except Throttled as error:
        detail = f"it is throttling calls, so the key was not tried: {error}"
        return Finding(name, "warning", detail, f"try again, or lower {PREFIX}{name.upper()}_RATE")
    except (NoAnswer, TimeoutError) as error:
        cause = str(error) if isinstance(error, NoAnswer) else describe(error)
        remedy = (
            f"check the {PREFIX}{name.upper()}_ settings, {PREFIX}PROVIDER_PROXY and the network"
        )
        return Finding(name, "failed", f"a call with the key failed: {cause}", remedy)
    finally:
        await outbound.close()
    return Finding(name, "ok", f"the key works, in {mode}")
