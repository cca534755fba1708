-- Pop up to `limit` ready ids, lock each for `token`, and lease them for `lease_ms`.
-- A lock lasts as long as its token's lease. An id that another claim has locked is set again
-- for `retry_ms` from now, since that claim may have looked before the id was due.
-- Returns the ids, joined by spaces, how many are still ready, and the microseconds until all are due.
-- Sent twice: the second call returns the same ids.
local delayed, ready, leases, claims, locks, ready_at = unpack(KEYS)
local token, limit, lease_ms, retry_ms = unpack(ARGV)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local early_us = math.max((redis.call('HGET', ready_at, 'ms') or 0) * 1000 - time[1] * 1000000 - time[2], 0)

local held = redis.call('HGET', claims, token)
if held then
  return {held, redis.call('LLEN', ready), early_us}
end
local popped = redis.call('LPOP', ready, limit)
if not popped then
  return {'', 0, 0}
end

local holders = redis.call('HMGET', locks, unpack(popped))
local ids, new_locks, n = {}, {}, 0
for i = 1, #popped do
  local id = popped[i]
  if holders[i] and redis.call('ZSCORE', leases, holders[i]) then
    redis.call('ZADD', delayed, 'NX', now + retry_ms, id)
  else
    n = n + 1
    ids[n], new_locks[2 * n - 1], new_locks[2 * n] = id, id, token
  end
end

held = table.concat(ids, ' ')
if n > 0 then
  redis.call('HSET', locks, unpack(new_locks))
  redis.call('HSET', claims, token, held)
  redis.call('ZADD', leases, now + lease_ms, token)
end
return {held, redis.call('LLEN', ready), early_us}
