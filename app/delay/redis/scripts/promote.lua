-- Move up to `limit` due timers onto the ready list, and take back one claim whose lease ran out.
-- With nothing else to do, move the timers of one millisecond up to `lead_ms` ahead of it, so that
-- a consumer has them in hand when they come due. `ready_at` tells it when that is.
-- Returns the length of the ready list, and the microseconds until there is more to move
-- (-1 if there is nothing to wait for).
-- Sent twice: the second call moves the next batch, which is harmless.
local delayed, ready, leases, claims, _, ready_at = unpack(KEYS)
local limit, lead_ms = tonumber(ARGV[1]), tonumber(ARGV[2])

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = math.floor(now_us / 1000)

-- Both steps remove before they add: a full Redis lets a script go on once it has written.
local lapsed = redis.call('ZRANGE', leases, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
if lapsed then
  redis.call('ZREM', leases, lapsed)
  local ids = {}
  for id in string.gmatch(redis.call('HGET', claims, lapsed) or '', '%S+') do
    ids[#ids + 1] = id
  end
  redis.call('HDEL', claims, lapsed)
  if #ids > 0 then
    redis.call('LPUSH', ready, unpack(ids)) -- their locks lapsed with the lease
  end
end

local function soonest(key)
  return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge
end

local first = soonest(delayed)
local is_ahead = now < first and first <= now + lead_ms and redis.call('LLEN', ready) == 0
local due = redis.call('ZRANGE', delayed, '-inf', is_ahead and first or now, 'BYSCORE', 'LIMIT', 0, limit)
if #due > 0 then
  redis.call('ZREMRANGEBYRANK', delayed, 0, #due - 1)
  redis.call('RPUSH', ready, unpack(due))
end
if is_ahead then
  redis.call('HSET', ready_at, 'ms', first) -- a hash, since the documented ACL has no GET
  redis.call('PEXPIRE', ready_at, lead_ms + 1)
end

local next_at = soonest(delayed)
next_at = math.min(next_at > now + lead_ms and next_at - lead_ms or next_at, soonest(leases))
local wait_us = next_at == math.huge and -1 or math.max(next_at * 1000 - now_us, 0)
return {redis.call('LLEN', ready), wait_us}
