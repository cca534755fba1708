-- Move up to `limit` timers that are due within `near_ms` from some shelves into `delayed`.
-- Returns how many of the shelves have no more of those, or -1 if nothing is on any shelf.
-- Sent twice: the second call moves the next batch, which is harmless.
local delayed, counts = KEYS[1], KEYS[2] -- then the shelves
local limit, near_ms = tonumber(ARGV[1]), ARGV[2]

local shelved = tonumber(redis.call('HGET', counts, 'shelved'))
if not shelved then
  return -1
end

local near = redis.call('TIME')[1] * 1000 + near_ms
local done, moved = 0, 0
while done < #KEYS - 2 and moved < limit do
  local shelf = KEYS[done + 3]
  local due = redis.call('ZRANGE', shelf, '-inf', near, 'BYSCORE', 'LIMIT', 0, limit - moved, 'WITHSCORES')
  if #due > 0 then
    -- Remove first: a full Redis lets a script go on once it has written.
    moved = moved + redis.call('ZREMRANGEBYRANK', shelf, 0, #due / 2 - 1)
    for i = 1, #due, 2 do
      due[i], due[i + 1] = due[i + 1], due[i]
    end
    redis.call('ZADD', delayed, 'LT', unpack(due)) -- of two times for one id, the sooner is safe
  end
  if moved < limit then
    done = done + 1
  end
end

if moved >= shelved then
  redis.call('DEL', counts)
elseif moved > 0 then
  redis.call('HSET', counts, 'shelved', shelved - moved)
end
return done
