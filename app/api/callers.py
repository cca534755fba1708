"""Who is calling: the holder of a bearer key, or of the console's cookie."""

from app.api.access import Need
from app.api.call import Call
from app.api.problems import Problem
from app.people.keyring import Caller

# Another site can make a browser send the cookie, but not this header: that needs a preflight.
CONSOLE_HEADER = "orderclock-console"


def cookie_name(call: Call) -> str:
    """Installations on one host share their cookies, whatever their ports."""
    return f"orderclock_{call.service.installation_id[:12]}"


def session_token(call: Call) -> str | None:
    return call.cookies.get(cookie_name(call)) if CONSOLE_HEADER in call.headers else None


async def identify(call: Call) -> Caller | None:
    scheme, _, key = call.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":  # a proxy's own Basic login may be in this header
        return await call.service.keyring.with_key(key.strip())
    token = session_token(call)
    return await call.service.keyring.in_session(token) if token else None


def require(caller: Caller | None, need: Need) -> Caller:
    if caller and caller.role in need.roles:
        return caller
    if caller is None or caller.role == "sweep":
        raise Problem("unauthorized")
    if caller.role == "read" and not caller.is_named:
        raise Problem("read_only_key")
    roles = " or ".join(sorted(need.roles - {"sweep"}))
    raise Problem("forbidden", f"This needs the role {roles}, and this key has {caller.role}.")
