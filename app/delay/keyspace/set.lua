-- Make each key expire at its time, in epoch milliseconds.
-- Sent twice: a key that expired in between fires again, which is harmless.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

for n, key in ipairs(KEYS) do
  local due_at = ARGV[n]
  if tonumber(due_at) > now then
    redis.call('SET', key, 1, 'PXAT', due_at)
  else
    -- Given a time in the past, newer servers drop the key and tell nobody.
    redis.call('SET', key, 1, 'PX', 1)
  end
end
