-- Starts every script. KEYS[1] is the partition's head: a hash of the format, the checkpoint, the
-- last step of a write in progress, and a field for each segment, named by its end.
local head = KEYS[1]
local function entries_of(segment) return head .. ':entries:' .. segment end
local function timers_of(segment) return head .. ':timers:' .. segment end

local checkpoint, last_step, segments = '', nil, {}
local fields = redis.call('HGETALL', head)
for i = 1, #fields, 2 do
  local name, value = fields[i], fields[i + 1]
  if name == 'format' then
    if value ~= format then return {value} end
  elseif name == 'checkpoint' then
    checkpoint = value
  elseif name == 'step' then
    last_step = value
  else
    segments[#segments + 1] = name
  end
end

-- Each segment has a member with an empty name, so it exists even when it holds nothing. If one
-- is gone, somebody deleted it, and the checkpoint no longer tells the truth.
for _, segment in ipairs(segments) do
  if redis.call('EXISTS', entries_of(segment), timers_of(segment)) < 2 then
    checkpoint, last_step = '', nil
  end
end

