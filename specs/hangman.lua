-- A Wireshark dissector for hangman, written by `wireproto export`. Try: tshark -X lua_script:THIS_FILE
-- It needs Wireshark 4.0 or newer. The protocol is the table `spec`; the rest reads packets by it.

-- Why reading stopped, other than a string that says what is malformed.
local NEEDS_MORE, UNREADABLE = {}, {}

local function number(value)
  if type(value) == "boolean" then return value and 1 or 0 end
  return value
end
local function truthy(value) return value and value ~= 0 and value ~= "" end
local function quotient(a, b) return math.floor(a / b) end
local function get(context, ...)
  for _, key in ipairs({ ... }) do
    context = type(context) == "table" and context[key] or error(UNREADABLE)
  end
  return context
end

local spec = {
  name = "hangman",
  fields = {
    { key = "login.name", title = "name", type = "string" },
    { key = "guess.text", title = "text", type = "string" },
    { key = "state.mask", title = "mask", type = "string" },
    { key = "state.tried", title = "tried", type = "string" },
    { key = "state.picture", title = "picture", type = "string" },
    { key = "state.turn", title = "turn", type = "string" },
    { key = "end_game.winner", title = "winner", type = "string" },
    { key = "end_game.mask", title = "mask", type = "string" },
    { key = "end_game.tried", title = "tried", type = "string" },
    { key = "end_game.picture", title = "picture", type = "string" },
    { key = "end_game.word", title = "word", type = "string" },
    { key = "error.reason", title = "reason", type = "string" },
    { key = "renamed.name", title = "name", type = "string" },
    { key = "frame.type", title = "type", type = "uint32" },
    { key = "frame.length", title = "length", type = "uint32" },
  },
  messages = {
    ["Login"] = {
      name = "Login",
      tag = 1,
      body = {
        kind = "group",
        title = "Login",
        fields = { { name = "name", node = { kind = "blob", is_text = true, field = "login.name" } } },
      },
    },
    ["Guess"] = {
      name = "Guess",
      tag = 2,
      body = {
        kind = "group",
        title = "Guess",
        fields = { { name = "text", node = { kind = "blob", is_text = true, field = "guess.text" } } },
      },
    },
    ["Logout"] = { name = "Logout", tag = 5, body = { kind = "group", title = "Logout", fields = {  } } },
    ["State"] = {
      name = "State",
      tag = 3,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "(?>([^\092n]{0,}?)\010tentativas:\092 )(?>((?:[^\092n]\092 )*?)\010)(?>((?s:.){0,}?)\010E\092 a\092 vez\092 do\092(a\092):\092 )((?s:.){0,})",
            lines = "(?:[^\092n]{0,}\010(?:tentativas:\092 (?:[^\092n]\092 )*\010(?:(?s:.){0,}\010)?)?)?",
            opening = "",
            loose = false,
            captures = {
              { field = "state.mask" },
              { field = "state.tried" },
              { field = "state.picture" },
              { field = "state.turn" },
            },
            stated = {  },
          },
        },
      },
    },
    ["EndGame"] = {
      name = "EndGame",
      tag = 4,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "O\092(a\092)\092 ((?s:.){0,1024})\092 ganhou!\092 (?>([^\092n]{0,}?)\010tentativas:\092 )(?>((?:[^\092n]\092 )*?)\010)((?s:.){0,})",
            lines = "(?:O\092(a\092)\092 (?>(?s:.){0,1024}?\092 ganhou!\092 )[^\092n]{0,}\010(?:tentativas:\092 (?:[^\092n]\092 )*\010)?)?",
            opening = "O(a) ",
            loose = false,
            captures = {
              { field = "end_game.winner" },
              { field = "end_game.mask" },
              { field = "end_game.tried" },
              { field = "end_game.picture" },
            },
            stated = {  },
          },
          {
            pattern = "Acabaram\092 as\092 tentativas\092 restantes\092.\092.\092.(?>([^\092n]{0,}?)\010tentativas:\092 )(?>((?:[^\092n]\092 )*?)\010)(?>((?s:.){0,}?)A\092 palavra\092 era:\092 )([^\092n]{1,})",
            lines = "(?:Acabaram\092 as\092 tentativas\092 restantes\092.\092.\092.[^\092n]{0,}\010(?:tentativas:\092 (?:[^\092n]\092 )*\010)?)?",
            opening = "Acabaram as tentativas restantes...",
            loose = false,
            captures = {
              { field = "end_game.mask" },
              { field = "end_game.tried" },
              { field = "end_game.picture" },
              { field = "end_game.word" },
            },
            stated = {  },
          },
          {
            pattern = "Acabaram\092 as\092 tentativas\092 restantes\092.\092.\092.(?>([^\092n]{0,}?)\010tentativas:\092 )(?>((?:[^\092n]\092 )*?)\010)((?s:.){0,})",
            lines = "(?:Acabaram\092 as\092 tentativas\092 restantes\092.\092.\092.[^\092n]{0,}\010(?:tentativas:\092 (?:[^\092n]\092 )*\010)?)?",
            opening = "Acabaram as tentativas restantes...",
            loose = false,
            captures = { { field = "end_game.mask" }, { field = "end_game.tried" }, { field = "end_game.picture" } },
            stated = {  },
          },
        },
      },
    },
    ["Error"] = {
      name = "Error",
      tag = 6,
      body = {
        kind = "group",
        title = "Error",
        fields = { { name = "reason", node = { kind = "blob", is_text = true, field = "error.reason" } } },
      },
    },
    ["Renamed"] = {
      name = "Renamed",
      tag = 7,
      body = {
        kind = "group",
        title = "Renamed",
        fields = { { name = "name", node = { kind = "blob", is_text = true, field = "renamed.name" } } },
      },
    },
  },
  wires = {
    {
      port = 7777,
      suffix = "",
      client = {
        frame = {
          kind = "group",
          title = "frame",
          fields = {
            {
              name = "type",
              node = { kind = "integer", size = 1, signed = false, little = false, field = "frame.type" },
            },
            {
              name = "payload",
              node = {
                kind = "prefixed",
                prefix = { kind = "integer", size = 2, signed = false, little = false, field = "frame.length" },
                counts_itself = false,
                inner = { kind = "payload" },
              },
            },
          },
        },
        max_size = 65535,
        messages = { "Logout", "Login", "Guess" },
        rivals = {  },
        tolerant = false,
      },
      server = {
        frame = {
          kind = "group",
          title = "frame",
          fields = {
            {
              name = "type",
              node = { kind = "integer", size = 1, signed = false, little = false, field = "frame.type" },
            },
            {
              name = "payload",
              node = {
                kind = "prefixed",
                prefix = { kind = "integer", size = 2, signed = false, little = false, field = "frame.length" },
                counts_itself = false,
                inner = { kind = "payload" },
              },
            },
          },
        },
        max_size = 65535,
        messages = { "State", "EndGame", "Error", "Renamed" },
        rivals = {  },
        tolerant = true,
      },
    },
  },
}

-- Fields ------------------------------------------------------------------------------------------

local is_free, proto = pcall(Proto, spec.name, spec.name .. " (wireproto)")
if not is_free then -- Wireshark has a dissector of this name already
  spec.name = spec.name .. "_wireproto"
  proto = Proto(spec.name, spec.name)
end
local fields = { message = ProtoField.string(spec.name .. ".message", "message") }
fields.unknown = ProtoField.bytes(spec.name .. ".unknown", "unknown message")
for _, field in ipairs(spec.fields) do
  local labels = field.labels and next(field.labels) and field.labels or nil
  fields[field.key] = ProtoField[field.type](spec.name .. "." .. field.key, field.title, labels and base.DEC, labels)
end
proto.fields = fields
local malformed = ProtoExpert.new(spec.name .. ".malformed", "Malformed", expert.group.MALFORMED, expert.severity.ERROR)
proto.experts = { malformed }

-- Reading: a cursor is { tvb, at, stop, items }, and in bit fields also { bits, bit_at } ------------

local readers = {}

local function evaluate(value, context)
  if type(value) == "function" then return number(value(context)) end
  return value
end

local function take(cursor, size)
  if size < 0 then error("a negative length", 0) end
  if cursor.at + size > cursor.stop then
    cursor.missing = cursor.at + size - cursor.stop
    error(cursor.is_open and NEEDS_MORE or "cut short", 0)
  end
  cursor.at = cursor.at + size
  return cursor.tvb(size > 0 and cursor.at - size or 0, size)
end

local function show(cursor, field, range, value, little)
  table.insert(cursor.items, { field = field, range = range, value = value, little = little })
end

local function read(node, cursor, context)
  if not node.bytes then return readers[node.kind](node, cursor, context) end
  local at, count = cursor.at, #cursor.items
  local ok, result = pcall(readers[node.kind], node, cursor, context)
  if ok then return result end
  if result == UNREADABLE and #cursor.items == count and not cursor.bits then
    cursor.at = at
    show(cursor, node.bytes, take(cursor, cursor.stop - at))
  end
  error(result, 0)
end

local function within(cursor, size, node, context, exactly)
  local start = cursor.at
  take(cursor, size)
  local inner = { tvb = cursor.tvb, at = start, stop = cursor.at, items = cursor.items, frame = cursor.frame }
  local ok, result = pcall(read, node, inner, context)
  if result == UNREADABLE then return nil end -- the length still says where the next field is
  if not ok then error(result, 0) end
  if exactly and inner.at ~= inner.stop then error("bytes left unread", 0) end
  return result
end

local function take_bits(cursor, size)
  cursor.bit_at = cursor.bit_at + size
  return cursor.bits:bitfield(cursor.bit_at - size, size)
end

function readers.nothing() end
function readers.computed(node, _, context)
  local ok, value = pcall(evaluate, node.value, context)
  return ok and value or nil
end
function readers.raw(node, cursor, context) return { value = read(node.inner, cursor, context) } end

function readers.converted(node, cursor, context)
  local value = read(node.inner, cursor, context)
  return node.convert and value and node.convert(value) or nil
end

function readers.opaque(node, cursor)
  if not node.size or cursor.bits then error(UNREADABLE) end
  show(cursor, node.bytes, take(cursor, node.size))
end

function readers.integer(node, cursor)
  local range = take(cursor, node.size)
  local method = (node.little and "le_" or "") .. (node.signed and "int" or "uint") .. (node.size > 4 and "64" or "")
  local value = range[method](range)
  show(cursor, node.field, range, value)
  return node.size > 4 and value:tonumber() or value
end

function readers.float(node, cursor) show(cursor, node.field, take(cursor, node.size), nil, node.little) end

function readers.bits(node, cursor)
  local raw = take_bits(cursor, node.size)
  local value = node.size > 32 and raw:tonumber() or raw
  if node.signed and value >= 2 ^ (node.size - 1) then value = value - 2 ^ node.size end
  show(cursor, node.field, cursor.bits, node.size <= 32 and value or node.signed and Int64.new(value) or raw)
  return value
end

function readers.boolean(node, cursor)
  local range = cursor.bits or take(cursor, 1)
  local value = (cursor.bits and take_bits(cursor, 1) or range:uint()) ~= 0
  show(cursor, node.field, range, value)
  return number(value)
end

function readers.varint(node, cursor)
  local start, value = cursor.at, UInt64.new(0)
  for index = 0, node.most - 1 do
    local byte = take(cursor, 1):uint()
    if index < 10 then value = value:bor(UInt64.new(byte % 128):lshift(7 * index)) end
    if byte < 128 then
      if node.zigzag then value = Int64.new(value:rshift(1)):bxor(-Int64.new(value:band(1))) end
      show(cursor, node.field, cursor.tvb(start, index + 1), value)
      return value:tonumber()
    end
  end
  error("a varint that is too long", 0)
end

function readers.blob(node, cursor, context)
  local range = take(cursor, evaluate(node.length, context) or cursor.stop - cursor.at)
  local data = range:len() > 0 and range:raw() or ""
  local size = #data
  while node.pad and size > 0 and data:sub(size, size) == node.pad do size = size - 1 end
  show(cursor, node.field, range, node.is_text and data:sub(1, size) or nil)
  return data:sub(1, size)
end

function readers.check(node, _, context)
  local ok, value = pcall(evaluate, node.condition, context)
  if ok and not truthy(value) then error("a check fails", 0) end
end

function readers.payload(node, cursor, context)
  if cursor.frame.measure then return cursor.frame.measure(cursor) end
  local size = evaluate(node.length, context) or cursor.stop - cursor.at
  cursor.frame.start, cursor.frame.size = cursor.at, size
  take(cursor, size)
end

function readers.prefixed(node, cursor, context)
  local start = cursor.at
  local size = read(node.prefix, cursor, context) or error(UNREADABLE)
  return within(cursor, size - (node.counts_itself and cursor.at - start or 0), node.inner, context, true)
end

function readers.sized(node, cursor, context) return within(cursor, evaluate(node.amount, context), node.inner, context) end

function readers.padded(node, cursor, context)
  if not cursor.bits then return readers.sized(node, cursor, context) end
  cursor.bit_at = cursor.bit_at + evaluate(node.amount, context)
end

function readers.aligned(node, cursor, context)
  local start = cursor.at
  local value = read(node.inner, cursor, context)
  take(cursor, (start - cursor.at) % evaluate(node.amount, context))
  return value
end

function readers.terminated(node, cursor, context)
  local size, unit = 0, #node.ending
  while cursor.at + size + unit <= cursor.stop and cursor.tvb:raw(cursor.at + size, unit) ~= node.ending do
    size = size + (node.is_line and 1 or unit)
  end
  local value = within(cursor, size, node.inner, context)
  take(cursor, unit)
  return value
end

function readers.bitwise(node, cursor, context)
  return read(node.inner, { bits = take(cursor, node.size), bit_at = 0, items = cursor.items, frame = cursor.frame }, context)
end

function readers.constrained(node, cursor, context)
  local value = read(node.inner, cursor, context)
  local is_allowed = not node.allowed or value == nil
  for _, allowed in ipairs(node.allowed or {}) do is_allowed = is_allowed or allowed == value end
  if not is_allowed then error("a value that is not allowed", 0) end
  return node.seen_as and node.seen_as[value] or value
end

function readers.group(node, cursor, context)
  local values, outer = { _ = context, _params = context._params }, cursor.items
  values._root = context._root or values
  local items = { title = node.title }
  table.insert(outer, items)
  cursor.items = items
  local ok, problem = pcall(function()
    for _, field in ipairs(node.fields) do
      local value = read(field.node, cursor, values)
      if field.name then values[field.name] = value end
      if field.name and cursor.frame then cursor.frame.header[field.name] = value end
    end
  end)
  cursor.items = outer
  if not ok then error(problem, 0) end
  if node.focus then return values[node.focus] end
  return values
end

local function attempt(node, cursor, context)
  local at, count = cursor.at, #cursor.items
  local ok, result = pcall(read, node, cursor, context)
  if result == UNREADABLE or result == NEEDS_MORE then error(result) end
  if ok then return true, result end
  cursor.at = at
  while #cursor.items > count do table.remove(cursor.items) end
end

readers["repeat"] = function(node, cursor, context)
  local count = node.prefix and read(node.prefix, cursor, context) or evaluate(node.count, context)
  if node.prefix then context = { _ = context, _params = context._params, _root = context._root } end
  if count and not cursor.bits and count > cursor.stop - cursor.at + 256 then error("a count that is too large", 0) end
  for _ = 1, count or 0 do read(node.inner, cursor, context) end
  while not count and cursor.at < cursor.stop do
    local at = cursor.at
    if not attempt(node.inner, cursor, context) or cursor.at == at then break end
  end
end

function readers.select(node, cursor, context)
  for _, option in ipairs(node.options) do
    local ok, value = attempt(option, cursor, context)
    if ok then return value end
  end
  error("no option fits", 0)
end

function readers.branch(node, cursor, context)
  local key = evaluate(node.key, context)
  if node.by_truth then key = number(truthy(key) or false) end
  for _, case in ipairs(node.cases) do
    if case.key == key then return read(case.node, cursor, context) end
  end
  return read(node.default or error("no case for " .. tostring(key), 0), cursor, context)
end

-- Text ----------------------------------------------------------------------------------------------

local regexes = {}

-- Matches by characters if the text is UTF-8, and by bytes if it is not.
local function match(pattern, text, flags)
  for _, mode in ipairs({ "(*UTF)", "" }) do
    local source = mode .. (flags or "") .. "\\A(?:" .. pattern .. ")"
    regexes[source] = regexes[source] or rex_pcre2.new(source)
    local ok, first, last, offsets = pcall(regexes[source].exec, regexes[source], text)
    if ok then return first and last, offsets end
  end
end

local function capture_value(capture, text)
  if capture.is_run then return Int64.new(#text) end
  if capture.low then
    local value = tonumber(text)
    return value >= capture.low and value <= capture.high and Int64.new(text:match("^-?") .. text:match("0*(%d+)$")) or nil
  end
  for _, word in ipairs(capture.words or {}) do
    if word:lower() == text:lower() then return word end
  end
  return not capture.words and text or nil
end

function readers.text(node, cursor)
  local start = cursor.at
  local range = take(cursor, cursor.stop - start)
  local whole = range:len() > 0 and range:raw() or ""
  for _, form in ipairs(node.forms) do
    local from = form.loose and whole:find("[^ \t\r\n]") or 1
    local text = form.loose and whole:match("^.*[^ \t\r\n]", from) or whole
    local size, offsets = match("(?:" .. form.pattern .. ")\\z", text, form.loose and "(?i)")
    local items = {}
    for index, capture in ipairs(size and form.captures or {}) do
      local first, last = offsets[2 * index - 1], offsets[2 * index]
      local value = capture_value(capture, text:sub(first, last))
      size = value and size
      local place = last >= first and cursor.tvb(start + from + first - 2, last - first + 1) or range
      items[index] = { field = capture.field, range = place, value = value }
    end
    if size then
      for _, item in ipairs(items) do table.insert(cursor.items, item) end
      for _, fixed in ipairs(form.stated) do show(cursor, fixed.field, range, fixed.value) end
      return
    end
  end
  error("the text fits no form", 0)
end

-- Framings: each gives { size, name, items, problem }, or how many more bytes it needs ---------------

local MORE = DESEGMENT_ONE_MORE_SEGMENT

local function open_message(found, name, tvb, start, size, header)
  local context = { _params = header }
  local cursor = { tvb = tvb, at = start, stop = start + size, items = found.items }
  local ok, problem = pcall(within, cursor, size, spec.messages[name].body, context, not spec.extensible)
  found.name, found.problem = name, not ok and tostring(problem) or nil
  return found
end

local function unknown(found, framing, range, problem)
  found.name, found.problem = "Unknown", not framing.tolerant and problem or nil
  show(found, "unknown", range)
  return found
end

local function as_bytes(tvb, at)
  local found = { size = tvb:len() - at, items = {}, name = "Bytes", is_lost = true }
  show(found, "unknown", tvb(at, found.size))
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
        frame.start, frame.size = cursor.at, probe.at - cursor.at
        return take(cursor, frame.size)
      end
      cursor.missing = probe.missing
      if type(problem) ~= "string" then error(problem) end
    end
    error("no message fits", 0)
  end
end

-- Of messages that only the state tells apart, all that fit are named, and none is taken apart.
local function choose(found, framing, tvb, frame)
  local fitting, first = {}, nil
  for _, name in ipairs(candidates(framing, frame.header)) do
    local trial = open_message({ items = {} }, name, tvb, frame.start, frame.size, frame.header)
    first = first or not spec.messages[name].takes_any_tag and name or nil
    local is_rival = fitting[1] and framing.rivals[name] and framing.rivals[fitting[1]]
    if not trial.problem and (not fitting[1] or is_rival) then table.insert(fitting, name) end
  end
  if #fitting > 1 then
    found.name = table.concat(fitting, " or ")
    return found
  end
  return (fitting[1] or first) and open_message(found, fitting[1] or first, tvb, frame.start, frame.size, frame.header)
end

local function cut_frame(framing, tvb, at)
  local frame = { header = {} }
  frame.measure = framing.inline and measurer(framing, frame)
  local cursor = { tvb = tvb, at = at, stop = tvb:len(), items = {}, frame = frame, is_open = true }
  local ok, problem = pcall(read, framing.frame, cursor, { _params = {} })
  local found = { size = (ok and cursor.at or tvb:len()) - at, items = cursor.items }
  if problem == NEEDS_MORE and cursor.missing <= framing.max_size + 16 then return MORE end
  if problem == UNREADABLE then return as_bytes(tvb, at) end -- with no length, not even the header's place is certain
  if not ok or not frame.size or frame.size > framing.max_size then
    local sync = framing.sync and tvb:raw(at, tvb:len() - at):find(framing.sync, 2, true)
    found.size, found.name, found.is_lost = sync and sync - 1 or found.size, "Frame", true
    found.problem = type(problem) == "string" and problem or "over the size limit"
    return found
  end
  return choose(found, framing, tvb, frame) or unknown(found, framing, tvb(at, found.size), "unknown type")
end

local function cut_line(framing, tvb, at)
  local rest = tvb:raw(at, math.min(tvb:len() - at, framing.max_size + 2))
  local ends_at = rest:find(framing.ending, 1, true)
  if not ends_at and not framing.quiet and #rest <= framing.max_size then return MORE end
  local size = ends_at and ends_at - 1 + #framing.ending or #rest
  local line = rest:sub(1, (ends_at or #rest + 1) - 1):gsub("\r$", "")
  if not line:find("%S") then return { size = size } end
  for _, name in ipairs(framing.messages) do
    local found = open_message({ size = size, items = {} }, name, tvb, at, #line, {})
    if not found.problem then return found end
  end
  return unknown({ size = size, items = {} }, framing, tvb(at, size), "the line is no message")
end

local function cut_prose(framing, tvb, at)
  local text = tvb:raw(at, math.min(tvb:len() - at, framing.max_size))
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
  if #text < framing.max_size and under_way > (best and longest or -1) then return MORE end
  if best then return open_message({ size = longest, items = {} }, best, tvb, at, longest, {}) end
  local size = text:find("\n", 1, true) or #text
  if not text:sub(1, size):find("%S") then return { size = size } end
  return unknown({ size = size, items = {} }, framing, tvb(at, size), "the text is no message")
end

local function cut(framing, tvb, at)
  if framing.unreadable then return as_bytes(tvb, at) end
  return (framing.frame and cut_frame or framing.prose and cut_prose or cut_line)(framing, tvb, at)
end

-- Wireshark's side ----------------------------------------------------------------------------------

local function draw(tree, items, depth)
  for _, item in ipairs(items) do
    if item.title then
      draw(depth == 0 and item.title ~= "frame" and tree or tree:add(item.title), item, depth + 1)
    elseif item.value ~= nil and fields[item.field] then
      tree:add(fields[item.field], item.range, item.value)
    else
      (item.little and tree.add_le or tree.add)(tree, fields[item.field], item.range)
    end
  end
end

local opened_in = {} -- for each stream, the packet and the place where its usual framing began
function proto.init() opened_in = {} end

local function cut_next(framing, tvb, at, pinfo)
  if not framing.opening then return cut(framing, tvb, at) end
  local stream = table.concat({ tostring(pinfo.src), pinfo.src_port, pinfo.dst_port }, " ")
  local opened = opened_in[stream]
  if not opened or pinfo.number < opened.number or pinfo.number == opened.number and at < opened.at then
    local found = cut(framing.opening, tvb, at)
    if found == MORE or not (found.is_lost or found.name == "Unknown") then
      local is_last = found ~= MORE and framing.opening.once
      opened_in[stream] = opened or is_last and { number = pinfo.number, at = at + 1 } or nil
      return found
    end
    opened_in[stream] = opened or { number = pinfo.number, at = at }
  end
  return cut(framing, tvb, at)
end

local function dissect(wire, tvb, pinfo, tree)
  local framing = wire[pinfo.dst_port == pinfo.match_uint and "client" or "server"]
  local at, names = 0, {}
  while at < tvb:len() do
    local found = cut_next(framing, tvb, at, pinfo)
    if found == MORE then
      pinfo.desegment_offset, pinfo.desegment_len = at, MORE
      break
    end
    if found.name then
      local range = tvb(at, found.size)
      local subtree = tree:add(proto, range):set_text(spec.name .. ": " .. found.name)
      subtree:add(fields.message, range, found.name)
      draw(subtree, found.items, 0)
      if found.problem then subtree:add_proto_expert_info(malformed, "Malformed: " .. found.problem) end
      table.insert(names, found.name .. (found.problem and " [malformed]" or ""))
    end
    at = at + found.size
  end
  pinfo.cols.protocol = spec.name
  if #names > 0 then pinfo.cols.info = table.concat(names, ", ") end
  return tvb:len()
end

for _, wire in ipairs(spec.wires) do
  local owner = wire.suffix == "" and proto or Proto(spec.name .. wire.suffix, spec.name .. ", plain wire")
  function owner.dissector(tvb, pinfo, tree) return dissect(wire, tvb, pinfo, tree) end
  local ports = DissectorTable.get("tcp.port")
  if wire.port > 0 then ports:add(wire.port, owner) else ports:add_for_decode_as(owner) end
end
