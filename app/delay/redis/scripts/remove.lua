-- Forget timers, whether they are in `delayed` or on their shelves.
-- Sent twice: the second call changes nothing.
local delayed, counts = KEYS[1], KEYS[2] -- then each id's shelf
local ids = ARGV

redis.call('ZREM', delayed, unpack(ids))
local shelved = tonumber(redis.call('HGET', counts, 'shelved'))
if not shelved then
  return
end
for i, id in ipairs(ids) do
  shelved = shelved - redis.call('ZREM', KEYS[i + 2], id)
end
if shelved > 0 then
  redis.call('HSET', counts, 'shelved', shelved)
else
  redis.call('DEL', counts)
end
