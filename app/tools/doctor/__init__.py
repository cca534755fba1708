"""The doctor looks over an installation, goes on past what is broken, and names each remedy."""

from contextlib import AsyncExitStack

from app.db.address import describe_database
from app.db.connect import SCHEMA, NotMigrated, open_database, read_installation
from app.kit.errors import Outage, StartupError
from app.settings import PREFIX, Settings
from app.tools.doctor.clocks import Skew, judge_clock, measure
from app.tools.doctor.finding import Finding
from app.tools.doctor.providers import check_providers
from app.tools.doctor.state import check_state
from app.tools.doctor.timers import check_broker, check_redis

_NEED_DATABASE = ("host clock", "writes", "workers", "deadlines")


async def examine(settings: Settings, redis_is_private: bool = False) -> list[Finding]:
    found: list[Finding] = []
    installation, skew = "doctor", None
    async with AsyncExitStack() as stack:
        try:
            database = await stack.enter_async_context(open_database(settings.database, 2))
            installation = (await read_installation(database)).id
            skew = await measure(database.now)
            found = [
                Finding("database", "ok", describe_database(settings.database)),
                Finding("migrations", "ok", f"the schema is at {SCHEMA} or later"),
                judge_clock("host clock", Skew(-skew.ms, skew.doubt)),
                *await check_state(database, settings),
            ]
        except NotMigrated:
            remedy = f"run `orderclock migrate`, or check {PREFIX}DATABASE_URL and DATA_DIR"
            found = [
                Finding("database", "ok", describe_database(settings.database)),
                Finding("migrations", "failed", f"the schema is not at {SCHEMA}", remedy),
                *(Finding(name, "skipped", "needs the schema") for name in _NEED_DATABASE),
            ]
        except (StartupError, Outage) as error:
            remedy = f"check {PREFIX}DATABASE_URL, and that its server is up"
            found = [
                Finding("database", "failed", str(error).partition(": check ")[0], remedy),
                *(
                    Finding(name, "skipped", "needs the database")
                    for name in ("migrations", *_NEED_DATABASE)
                ),
            ]
    found += await check_providers(settings)
    timer, on_redis = settings.timer, settings.timer in ("redis", "keyspace")
    if on_redis and (url := settings.redis_url):
        return found + await check_redis(
            url, installation, skew, redis_is_private, timer == "keyspace"
        )
    unused = f"not in use: the timer is {'heap' if on_redis else timer}"
    found.append(Finding("redis", "skipped", unused))
    if timer in ("rabbitmq", "rocketmq"):
        found.append(
            await check_broker(settings, installation)
            if skew
            else Finding(timer, "skipped", "needs the database, which names its queues")
        )
    return found
