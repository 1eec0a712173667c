-- Reading: a cursor is { tvb, at, stop, items }, and in bit fields also { bits, bit_at } ------------

local NEEDS_MORE = {} -- raised at the end of what has come so far; a string says what is malformed
local MAX_NESTING = 30
local readers = {}

local function tvb_of(data, title) return ByteArray.new(data, true):tvb(title) end
local function bytes_in(range) return range:len() > 0 and range:raw() or "" end

local function boxed(value, class)
  local low = int.mod(value, 2 ^ 32)
  local high = int.mod(int.floordiv(value, 2 ^ 32), 2 ^ 32)
  return class == Int64 and Int64.new(UInt64.new(low, high)) or UInt64.new(low, high)
end

local function evaluate(value, context)
  if type(value) == "function" then return number(value(context)) end
  return value
end

local function take(cursor, size)
  size = near(size)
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
  local data, value = cursor.bits:raw(), 0
  for at = cursor.bit_at, cursor.bit_at + size - 1 do
    local byte = data:byte(math.floor(at / 8) + 1)
    value = int.add(int.add(value, value), math.floor(byte / 2 ^ (7 - at % 8)) % 2)
  end
  cursor.bit_at = cursor.bit_at + size
  return value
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
  return node.size > 4 and int.of_digits(tostring(value)) or value
end

local function half_float(bits)
  local sign, exponent, fraction = bits >= 0x8000 and -1 or 1, math.floor(bits / 1024) % 32, bits % 1024
  if exponent == 31 then return fraction == 0 and sign * math.huge or 0 / 0 end
  return sign * (exponent == 0 and fraction * 2 or 1024 + fraction) * 2 ^ (exponent - 25)
end

function readers.float(node, cursor)
  local range = take(cursor, node.size)
  local value = node.size == 2 and half_float(node.little and range:le_uint() or range:uint()) or nil
  show(cursor, node.field, range, value, node.little)
end

function readers.bits(node, cursor)
  local value = take_bits(cursor, node.size)
  if node.signed then value = int.signed(value, node.size) end
  show(cursor, node.field, cursor.bits, node.size <= 32 and value or boxed(value, node.signed and Int64 or UInt64))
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
      return int.of_digits(tostring(value))
    end
  end
  error("a varint that is too long", 0)
end

function readers.blob(node, cursor, context)
  local range = take(cursor, evaluate(node.length, context) or cursor.stop - cursor.at)
  local data = bytes_in(range)
  local size = #data
  while node.pad and size > 0 and data:sub(size, size) == node.pad do size = size - 1 end
  show(cursor, node.field, range, node.is_text and data:sub(1, size) or nil)
  return data:sub(1, size)
end

function readers.decimal(node, cursor)
  local range = take(cursor, cursor.stop - cursor.at)
  local digits = bytes_in(range):match("^%-?%d+$") or error("not a number", 0)
  local value = int.of_digits(digits)
  show(cursor, node.field, range, boxed(value, Int64))
  return value
end

function readers.check(node, _, context)
  local ok, value = pcall(evaluate, node.condition, context)
  if ok and not truthy(value) then error("a check fails", 0) end
end

function readers.payload(node, cursor, context)
  if cursor.frame.measure then return cursor.frame.measure(cursor) end
  local start = cursor.at
  take(cursor, evaluate(node.length, context) or cursor.stop - start - cursor.frame.trail)
  cursor.frame.tvb, cursor.frame.start, cursor.frame.size = cursor.tvb, start, cursor.at - start
end

function readers.prefixed(node, cursor, context)
  local start = cursor.at
  local size = read(node.prefix, cursor, context) or error(UNREADABLE)
  return within(cursor, near(size) - (node.counts_itself and cursor.at - start or 0), node.inner, context, true)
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
  if cursor.at + size + unit > cursor.stop then take(cursor, size + unit) end
  local value = within(cursor, size, node.inner, context)
  take(cursor, unit)
  return value
end

function readers.bitwise(node, cursor, context)
  return read(node.inner, { bits = take(cursor, node.size), bit_at = 0, items = cursor.items, frame = cursor.frame }, context)
end

local transforms = {}
function transforms.reversed(data) return data:reverse() end

function transforms.reflected(data)
  return data:gsub(".", function(char)
    local byte, mirror = char:byte(), 0
    for _ = 1, 8 do byte, mirror = math.floor(byte / 2), 2 * mirror + byte % 2 end
    return string.char(mirror)
  end)
end

function transforms.xor(data, key)
  key = type(key) == "string" and key or string.char(key)
  return data:gsub("()(.)", function(at, char) return string.char(bit.bxor(char:byte(), key:byte((at - 1) % #key + 1))) end)
end

function readers.transform(node, cursor, context)
  local key = evaluate(node.key, context)
  local data = bytes_in(take(cursor, node.size or cursor.stop - cursor.at))
  local tvb = tvb_of(transforms[node.how](data, key) .. "\0", node.how) -- Wireshark takes no empty one
  return read(node.inner, { tvb = tvb, at = 0, stop = #data, items = cursor.items, frame = cursor.frame }, context)
end

function readers.constrained(node, cursor, context)
  local value = read(node.inner, cursor, context)
  local is_allowed = not node.allowed or value == nil
  for _, allowed in ipairs(node.allowed or {}) do is_allowed = is_allowed or allowed == value end
  if not is_allowed then error("a value that is not allowed", 0) end
  return node.seen_as and node.seen_as[value] or value
end

local function tag_of(parts)
  for index, part in ipairs(parts) do parts[index] = type(part) == "string" and part or string.format("%.0f", near(part)) end
  return table.concat(parts, ",")
end

function readers.group(node, cursor, context)
  local values, outer = { _ = context, _params = context._params }, cursor.items
  values._root = context._root or values
  local items, all = { title = node.title }, {}
  table.insert(outer, items)
  cursor.items = items
  local ok, problem = pcall(function()
    for _, field in ipairs(node.fields) do
      local value = read(field.node, cursor, values)
      table.insert(all, value or 0)
      if field.name then values[field.name] = value end
      if field.name and cursor.frame then cursor.frame.header[field.name] = value end
    end
  end)
  cursor.items = outer
  if not ok then error(problem, 0) end
  if node.focus then return values[node.focus] end
  if node.is_tag then return tag_of(all) end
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
  count = count and near(count)
  if count and not cursor.bits and count > cursor.stop - cursor.at + 256 then take(cursor, count) end
  local all = {}
  for index = 1, count or 0 do all[index] = read(node.inner, cursor, context) end
  if node.is_tag then return tag_of(all) end
  while not count and cursor.at < cursor.stop do
    local at = cursor.at
    if not attempt(node.inner, cursor, context) or cursor.at == at then break end
  end
end

readers["until"] = function(node, cursor, context)
  repeat
    local at, item = cursor.at, read(node.inner, cursor, context)
    if item == nil or cursor.at == at then error(UNREADABLE) end
  until truthy(evaluate(node.is_last, item))
end

function readers.variant(node, cursor, context)
  local tag, nesting = read(node.tag, cursor, context), (context._params.nesting or 0) + 1
  if nesting > MAX_NESTING then error(UNREADABLE) end
  for _, name in ipairs(node.members) do
    local member = spec.messages[name]
    if member.tag == tag then return read(member.body, cursor, { _params = { nesting = nesting } }) end
  end
  error("an unknown tag", 0)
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
  if capture.is_real then return tonumber(text) end
  if capture.low then
    local value = #text:match("^[-+]?0*(.*)") < 28 and int.of_digits(text)
    local is_within = value and int.ge(value, capture.low) and int.le(value, capture.high)
    return is_within and boxed(value, capture.is_unsigned and UInt64 or Int64) or nil
  end
  for _, word in ipairs(capture.words or {}) do
    if word:lower() == text:lower() then return word end
  end
  return not capture.words and text or nil
end

function readers.text(node, cursor)
  local start = cursor.at
  local range = take(cursor, cursor.stop - start)
  local whole = bytes_in(range)
  for _, form in ipairs(node.forms) do
    local from = form.loose and whole:find("[^ \t\r\n]") or 1
    local text = form.loose and whole:match("^.*[^ \t\r\n]", from) or whole
    local size, offsets = match("(?:" .. form.pattern .. ")\\z", text, form.loose and "(?i)")
    local items = {}
    for index, capture in ipairs(size and form.captures or {}) do
      local first, last = offsets[2 * index - 1], offsets[2 * index]
      if last >= first or not capture.may_be_empty then
        local value = capture_value(capture, text:sub(first, last))
        size = value and size
        local place = last >= first and cursor.tvb(start + from + first - 2, last - first + 1) or range
        local body_size = capture.is_body and tonumber(text:sub(first, last)) or nil
        table.insert(items, { field = capture.field, range = place, value = value, body_size = body_size })
      end
    end
    if size then
      for _, item in ipairs(items) do table.insert(cursor.items, item) end
      for _, fixed in ipairs(form.stated) do show(cursor, fixed.field, range, fixed.value) end
      return
    end
  end
  error("the text fits no form", 0)
end
