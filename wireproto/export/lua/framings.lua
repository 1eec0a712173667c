-- Framings: each takes { tvb, at, is_whole }, and gives { size, name, items, problem } or MORE --------

local MORE = DESEGMENT_ONE_MORE_SEGMENT
local cutters = {}

local function cut(framing, input) return cutters[framing.kind](framing, input) end
local function rest_of(input, most) return input.tvb:raw(input.at, math.min(input.tvb:len() - input.at, most)) end

local function open_message(found, name, framing, frame)
  local message, tvb, start, size = spec.messages[name], frame.tvb, frame.start, frame.size
  if framing.trims_zeros and size < message.size then
    tvb, start, size = tvb_of(tvb:raw(start, size) .. ("\0"):rep(message.size - size), "with zeros"), 0, message.size
  end
  local cursor = { tvb = tvb, at = start, stop = start + size, items = found.items }
  local ok, problem = pcall(within, cursor, size, message.body, { _params = frame.header or {} }, not framing.extensible)
  found.name, found.problem = name, not ok and tostring(problem) or nil
  return found
end

local function unknown(found, framing, range, problem)
  found.name, found.problem = "Unknown", not framing.tolerant and problem or nil
  show(found, "unknown", range)
  return found
end

local function lost(input, problem, size)
  return { size = size or input.tvb:len() - input.at, items = {}, name = "Frame", problem = problem, is_lost = true }
end

function cutters.bytes(_, input)
  local found = { size = input.tvb:len() - input.at, items = {}, name = "Bytes", is_lost = true }
  show(found, "unknown", input.tvb(input.at, found.size))
  return found
end

local function candidates(framing, header)
  local names = {}
  for _, name in ipairs(framing.messages) do
    local message = spec.messages[name]
    if header.type == nil or message.takes_any_tag or message.tag == header.type then table.insert(names, name) end
  end
  return names
end

-- For a frame with no length: its payload ends where the first message that fits does.
local function measurer(framing, frame)
  return function(cursor)
    for _, name in ipairs(candidates(framing, frame.header)) do
      local probe = { tvb = cursor.tvb, at = cursor.at, stop = cursor.stop, items = {}, is_open = true }
      local ok, problem = pcall(read, spec.messages[name].body, probe, { _params = frame.header })
      if ok then
        frame.tvb, frame.start, frame.size = cursor.tvb, cursor.at, probe.at - cursor.at
        return take(cursor, frame.size)
      end
      cursor.missing = probe.missing
      if type(problem) ~= "string" then error(problem) end
    end
    error("no message fits", 0)
  end
end

-- Of messages that only the state tells apart, all that fit are named, and none is taken apart.
local function choose(found, framing, frame)
  local fitting, first = {}, nil
  for _, name in ipairs(candidates(framing, frame.header)) do
    local trial = framing.is_opaque and {} or open_message({ items = {} }, name, framing, frame)
    first = first or not spec.messages[name].takes_any_tag and name or nil
    local is_rival = framing.is_opaque or fitting[1] and framing.rivals[name] and framing.rivals[fitting[1]]
    if not trial.problem and (not fitting[1] or is_rival) then table.insert(fitting, name) end
  end
  if #fitting > 1 or fitting[1] and framing.is_opaque then
    found.name = table.concat(fitting, " or ")
    return found
  end
  return (fitting[1] or first) and open_message(found, fitting[1] or first, framing, frame)
end

function cutters.frames(framing, input)
  local tvb, at, frame = input.tvb, input.at, { header = {}, trail = framing.trail }
  frame.measure = framing.inline and measurer(framing, frame)
  local cursor = { tvb = tvb, at = at, stop = input.stop or tvb:len(), items = {}, frame = frame, is_open = not input.stop }
  local ok, problem = pcall(read, framing.frame, cursor, { _params = {} })
  local found = { size = cursor.at - at, items = cursor.items }
  if problem == NEEDS_MORE and cursor.missing <= framing.max_size + 16 then return MORE end
  if problem == UNREADABLE then return cutters.bytes(framing, input) end -- not even the next frame's place is certain
  if not ok or (frame.size or 0) > framing.max_size then
    local sync = framing.sync and not input.stop and rest_of(input, math.huge):find(framing.sync, 2, true)
    return lost(input, type(problem) == "string" and problem or "over the size limit", sync and sync - 1 or nil)
  end
  if not frame.size then framing = setmetatable({ is_opaque = true }, { __index = framing }) end
  return choose(found, framing, frame) or unknown(found, framing, tvb(at, found.size), "unknown type")
end

function cutters.datagrams(framing, input)
  local size = (input.stop or input.tvb:len()) - input.at
  local found = cutters.frames(framing, { tvb = input.tvb, at = input.at, stop = input.at + size })
  found.problem, found.size = found.problem or found.size < size and "bytes left after the frame" or nil, size
  return found
end

-- Gives as much of the frame as makes sense, and where each of its bytes ends in `data`.
local function unstuffed(stuffing, data)
  local bytes, ends, at = {}, {}, 1
  local function put(byte, stop) bytes[#bytes + 1], ends[#ends + 1] = string.char(byte), stop end
  while at <= #data do
    local byte = data:byte(at)
    if stuffing.is_cobs then
      if at + byte - 1 > #data then break end
      for index = at + 1, at + byte - 1 do put(data:byte(index), index) end
      at = at + byte
      if byte < 255 and at <= #data then put(0, at - 1) end
    elseif byte == stuffing.escape then
      if not stuffing.codes[data:byte(at + 1) or -1] then break end
      put(stuffing.codes[data:byte(at + 1)], at + 1)
      at = at + 2
    else
      put(byte, at)
      at = at + 1
    end
  end
  return table.concat(bytes), ends, at > #data
end

function cutters.delimited(framing, input)
  local rest, delimiter = rest_of(input, 2 * framing.max_size + 64), framing.stuffing.delimiter
  local stop = rest:find(delimiter, 1, true)
  if stop == 1 then return { size = #delimiter } end
  if not stop then return #rest <= 2 * framing.max_size and MORE or lost(input, "over the size limit") end
  local frame, _, is_sound = unstuffed(framing.stuffing, rest:sub(1, stop - 1))
  local found = lost(input, "it is not stuffed rightly")
  if is_sound then found = cutters.datagrams(framing, { tvb = tvb_of(frame .. "\0", "unstuffed"), at = 0, stop = #frame }) end
  found.size = stop - 1 + #delimiter
  return found
end

function cutters.escaped(framing, input)
  local rest, delimiter = rest_of(input, 2 * framing.max_size + 64), framing.stuffing.delimiter
  local stop = rest:find(delimiter, 2, true)
  if rest:sub(1, #delimiter) ~= delimiter then return lost(input, "noise", stop and stop - 1) end
  local frame, ends = unstuffed(framing.stuffing, rest:sub(#delimiter + 1, stop and stop - 1))
  local found = frame == "" and MORE or cutters.frames(framing, { tvb = tvb_of(frame, "unstuffed"), at = 0 })
  if found == MORE then return stop and lost(input, "cut short", stop - 1) or MORE end
  found.size = #delimiter + ends[found.size]
  return found
end

function cutters.mixed(framing, input)
  local head, bare, nearest = rest_of(input, framing.max_size), nil, nil
  for _, part in ipairs(framing.parts) do
    local first = part.start and head:find(part.start, 1, true)
    if first == 1 then return cut(part, input) end
    if part.start and part.start:sub(1, #head) == head then return MORE end
    bare, nearest = bare or not part.start and part, first and math.min(first, nearest or first) or nearest
  end
  if head:find("^%s") then return { size = 1 } end
  return bare and cut(bare, input) or lost(input, "noise", nearest and nearest - 1)
end

-- A line that gives the size of a body is followed by that, and by another ending.
local function with_body(found, input)
  for _, item in ipairs(found.items) do
    if item.body_size then
      local after = input.at + found.size + item.body_size
      local ending = after < input.tvb:len() and rest_of({ tvb = input.tvb, at = after }, 2) or ""
      if ending == "" or ending == "\r" then return MORE end
      item.range, item.value = input.tvb(after - item.body_size, item.body_size), nil
      found.size = after - input.at + #(ending:match("^\r?\n") or "")
      found.problem = not ending:find("^\r?\n") and "no line ending follows the body" or nil
    end
  end
  return found
end

function cutters.lines(framing, input)
  local rest, start = rest_of(input, framing.max_size + 2), framing.start or ""
  local ends_at = rest:find(framing.ending, 1, true)
  if not (ends_at or framing.quiet or input.is_whole) and #rest <= framing.max_size then return MORE end
  local size = ends_at and ends_at - 1 + #framing.ending or #rest
  local line = rest:sub(1, (ends_at or #rest + 1) - 1)
  line = framing.ending == "\n" and line:gsub("\r$", "") or line
  if not line:find(framing.ending == "\n" and "%S" or ".") then return { size = size } end
  local place = { tvb = input.tvb, start = input.at + #start, size = #line - #start - framing.checksum_size }
  if line:sub(1, #start) ~= start or place.size < 0 then
    local next_start = rest:find(start, 2, true)
    return lost(input, "noise", math.min(size, next_start and next_start - 1 or size))
  end
  for _, name in ipairs(framing.messages) do
    local found = open_message({ size = size, items = {} }, name, {}, place)
    if not found.problem then return with_body(found, input) end
  end
  return unknown({ size = size, items = {} }, framing, input.tvb(input.at, size), "the line is no message")
end

function cutters.prose(framing, input)
  local tvb, at, text = input.tvb, input.at, rest_of(input, framing.max_size)
  local best, longest, under_way = nil, 0, -1
  for _, name in ipairs(framing.messages) do
    for _, form in ipairs(spec.messages[name].body.forms) do
      if form.opening:sub(1, #text) == text:sub(1, #form.opening) then
        local size, lines = match(form.pattern, text), match(form.lines, text) or 0
        if size and size > longest then best, longest = name, size end
        if not size and not text:find("\n", lines + 1, true) then under_way = math.max(under_way, lines) end
      end
    end
  end
  if not input.is_whole and #text < framing.max_size and under_way > (best and longest or -1) then return MORE end
  if best then return open_message({ size = longest, items = {} }, best, {}, { tvb = tvb, start = at, size = longest }) end
  local size = text:find("\n", 1, true) or #text
  if not text:sub(1, size):find("%S") then return { size = size } end
  return unknown({ size = size, items = {} }, framing, tvb(at, size), "the text is no message")
end
