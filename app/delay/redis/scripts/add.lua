-- Set or move timers, and wake the guards if one of them is now the soonest.
-- Once `delayed` holds a `crowd`, a timer that is more than `near_ms` away goes on its shelf.
-- Sent twice: the timers are the same, though some may have gone on their shelves.
local delayed, counts = KEYS[1], KEYS[2] -- then each timer's shelf
local channel, shard, crowd, near_ms = unpack(ARGV, 1, 4) -- then a due time and an id, for each

local function soonest()
  return tonumber(redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2]) or math.huge
end

local before = soonest()
local shelved = tonumber(redis.call('HGET', counts, 'shelved')) or 0
local crowded = redis.call('ZCARD', delayed) >= tonumber(crowd)
if shelved == 0 and not crowded then
  redis.call('ZADD', delayed, unpack(ARGV, 5))
else
  local far = crowded and redis.call('TIME')[1] * 1000 + near_ms or math.huge
  for i = 3, #KEYS do
    local shelf, due_at, id = KEYS[i], ARGV[2 * i - 1], ARGV[2 * i]
    if tonumber(due_at) > far then
      shelved = shelved + redis.call('ZADD', shelf, due_at, id)
      redis.call('ZREM', delayed, id)
    else
      redis.call('ZADD', delayed, due_at, id)
      shelved = shelved > 0 and shelved - redis.call('ZREM', shelf, id) or 0
    end
  end
  if shelved > 0 then
    redis.call('HSET', counts, 'shelved', shelved)
  else
    redis.call('DEL', counts)
  end
end
if soonest() < before then
  redis.call('PUBLISH', channel, shard)
end
