-- KEYS: the checkpoint, then a hash for each result. After the fixed arguments, each result has:
-- whether it is early; a count; and that many names and values. A result with none deletes its hash.
local expected, replacement, ttl, final = unpack(ARGV, 1, 4)
if (redis.call('GET', KEYS[1]) or '') ~= expected then return {-1} end

-- A script is not rolled back, so all that could fail is tried before the first write.
local refused = {}
for i = 2, #KEYS do
  local kind = redis.call('TYPE', KEYS[i]).ok
  if kind ~= 'hash' and kind ~= 'none' then refused[#refused + 1] = i - 2 end
end
if #refused > 0 then return refused end

-- This write comes first because a server that is full refuses only a script's first write.
redis.call('SET', KEYS[1], replacement)
local at = 5
for i = 2, #KEYS do
  local is_early, count = ARGV[at] == '1', tonumber(ARGV[at + 1])
  if not is_early or redis.call('HGET', KEYS[i], final) ~= 'true' then
    redis.call('DEL', KEYS[i])
    if count > 0 then redis.call('HSET', KEYS[i], unpack(ARGV, at + 2, at + 1 + count)) end
    if ttl ~= '0' then redis.call('PEXPIRE', KEYS[i], ttl) end
  end
  at = at + 2 + count
end
return {}
