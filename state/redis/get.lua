-- ARGV: keys. Replies with the checkpoint, then each key's entry, or '' if it has none.
local reply = {format, checkpoint}
for i = 1, #ARGV do reply[i + 2] = '' end
if checkpoint == '' then return reply end

-- Lua can unpack only so many values at once.
for first = 1, #ARGV, 4096 do
  local last = math.min(first + 4095, #ARGV)
  for _, segment in ipairs(segments) do
    local found = redis.call('HMGET', entries_of(segment), unpack(ARGV, first, last))
    for i = 1, #found do
      if found[i] then reply[first + i + 1] = found[i] end
    end
  end
end
return reply
