-- ARGV: from, to, limit. Replies with the checkpoint, then key and entry of the first timers of
-- each segment. The caller merges them: Lua compares strings by the server's locale.
local reply = {format, checkpoint}
if checkpoint == '' then return reply end

for _, segment in ipairs(segments) do
  local keys = redis.call('ZRANGEBYLEX', timers_of(segment), '[' .. ARGV[1], '(' .. ARGV[2], 'LIMIT', 0, ARGV[3])
  for _, key in ipairs(keys) do
    reply[#reply + 1] = key
    reply[#reply + 1] = redis.call('HGET', entries_of(segment), key)
  end
end
return reply
