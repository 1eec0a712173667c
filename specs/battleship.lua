-- A Wireshark dissector for battleship, written by `wireproto export`. Try: tshark -X lua_script:THIS_FILE
-- It needs Wireshark 4.0 or newer. The protocol is the table `spec`; the rest reads packets by it.

-- Integers, exact to 100 bits and signed as in Python -----------------------------------------------

-- Lua 5.2 has only doubles, and 5.4 wraps at 64 bits. So a number from 2^53 up is a table of four limbs, low first,
-- of which only the last has a sign. There is one table for each value, so `==` works.
local UNREADABLE = {} -- raised for what Lua cannot work out
local LIMB, EXACT = 2 ^ 24, 2 ^ 53
local known = setmetatable({}, { __mode = "v" })
local int = {}

local function number(value)
  if type(value) == "boolean" then return value and 1 or 0 end
  return value
end

local function is_wide(value) return type(value) == "table" and value.is_wide end

local function limbs(value)
  if is_wide(value) then return value end
  if type(value) ~= "number" or value % 1 ~= 0 then error(UNREADABLE) end
  local found = {}
  for index = 1, 3 do
    found[index] = value % LIMB
    value = (value - found[index]) / LIMB
  end
  found[4] = value
  return found
end

local function wide(parts)
  for index = 1, 3 do
    local low = parts[index] % LIMB
    parts[index], parts[index + 1] = low, parts[index + 1] + (parts[index] - low) / LIMB
  end
  if math.abs(parts[4]) >= 2 ^ 28 then error(UNREADABLE) end
  local near = ((parts[4] * LIMB + parts[3]) * LIMB + parts[2]) * LIMB + parts[1]
  if math.abs(near) < EXACT then return near end
  local key = string.format("%.0f %.0f %.0f %.0f", parts[1] + 0, parts[2] + 0, parts[3] + 0, parts[4] + 0) -- no -0
  parts.is_wide, parts.near = true, near
  known[key] = known[key] or parts
  return known[key]
end

local function near(value)
  if is_wide(value) then return value.near end
  return type(value) == "number" and value + 0.0 or error(UNREADABLE)
end

local function by_limb(a, b, combine)
  a, b = limbs(a), limbs(b)
  return wide({ combine(a[1], b[1]), combine(a[2], b[2]), combine(a[3], b[3]), combine(a[4], b[4]) })
end

local function is_plain(a, b, result) return not (is_wide(a) or is_wide(b)) and math.abs(result) < EXACT end

function int.add(a, b)
  local sum = near(a) + near(b)
  return is_plain(a, b, sum) and sum or by_limb(a, b, function(x, y) return x + y end)
end

function int.sub(a, b)
  local difference = near(a) - near(b)
  return is_plain(a, b, difference) and difference or by_limb(a, b, function(x, y) return x - y end)
end

function int.mul(a, b)
  local product = near(a) * near(b)
  if is_plain(a, b, product) then return product end
  if math.abs(product) >= 2 ^ 99 then error(UNREADABLE) end
  if near(a) < 0 then return int.sub(0, int.mul(int.sub(0, a), b)) end
  if near(b) < 0 then return int.mul(b, a) end
  local x, y, parts = limbs(a), limbs(b), { 0, 0, 0, 0 }
  for i = 1, 4 do
    for j = 1, 4 do
      local place = math.min(i + j - 1, 4)
      parts[place] = parts[place] + x[i] * y[j] * LIMB ^ (i + j - 1 - place)
    end
  end
  return wide(parts)
end

function int.lt(a, b)
  if type(a) == "string" and type(b) == "string" then return a < b end
  return near(int.sub(a, b)) < 0
end
function int.gt(a, b) return int.lt(b, a) end
function int.le(a, b) return not int.lt(b, a) end
function int.ge(a, b) return not int.lt(a, b) end
function int.eq(a, b) return a == b end
function int.ne(a, b) return a ~= b end
function int.truediv(a, b) return near(a) / near(b) end

-- A quotient in doubles is nearly right, and what it leaves over puts it right.
function int.floordiv(a, b)
  if near(b) == 0 then error("a division by zero", 0) end
  if near(b) < 0 then a, b = int.sub(0, a), int.sub(0, b) end
  local quotient = 0
  while int.lt(a, 0) or int.ge(a, b) do
    local step = near(a) / near(b)
    step = wide(limbs(step - step % 1))
    if step == 0 then step = int.lt(a, 0) and -1 or 1 end
    if step == 1 and int.lt(a, b) then break end
    quotient, a = int.add(quotient, step), int.sub(a, int.mul(step, b))
  end
  return quotient
end
function int.mod(a, b) return int.sub(a, int.mul(int.floordiv(a, b), b)) end

function int.pow(a, b)
  if near(b) < 0 or near(b) > 100 then error(UNREADABLE) end
  local power = 1
  for _ = 1, near(b) do power = int.mul(power, a) end
  return power
end
function int.lshift(a, b) return int.mul(a, int.pow(2, b)) end
function int.rshift(a, b) return int.floordiv(a, int.pow(2, math.min(near(b), 90))) end

local function both(x, y)
  local result, bit = 0, 1.0
  while x ~= 0 and y ~= 0 and (x ~= -1 or y ~= -1) do
    result, bit = result + (x % 2) * (y % 2) * bit, bit * 2
    x, y = (x - x % 2) / 2, (y - y % 2) / 2
  end
  return x == -1 and y == -1 and result - bit or result
end
function int.and_(a, b) return by_limb(a, b, both) end
function int.or_(a, b) return int.sub(int.add(a, b), int.and_(a, b)) end
function int.xor(a, b) return int.sub(int.or_(a, b), int.and_(a, b)) end

function int.signed(value, bits) return int.lt(value, int.pow(2, bits - 1)) and value or int.sub(value, int.pow(2, bits)) end

function int.of_digits(text)
  local value = 0
  for digit in text:gmatch("%d") do value = int.add(int.mul(value, 10), tonumber(digit)) end
  return text:find("^%-") and int.sub(0, value) or value
end

-- The protocol -------------------------------------------------------------------------------------

local function truthy(value) return value and value ~= 0 and value ~= "" end

local function get(context, ...)
  for _, key in ipairs({ ... }) do
    context = type(context) == "table" and context[key] or error(UNREADABLE)
  end
  return context
end

local spec = {
  name = "battleship",
  fields = {
    { key = "shot.column", title = "column", type = "string" },
    { key = "shot.row", title = "row", type = "int64" },
    { key = "result.top", title = "top", type = "int64" },
    { key = "result.bottom", title = "bottom", type = "int64" },
    { key = "result.hit", title = "hit", type = "bool" },
    { key = "board.cells", title = "cells", type = "string" },
    { key = "attempts.count", title = "count", type = "int64" },
    { key = "rejected.problem", title = "problem", type = "string" },
    { key = "game_over.cells", title = "cells", type = "string" },
    { key = "game_over.hits", title = "hits", type = "int64" },
    { key = "game_over.shots", title = "shots", type = "string" },
    { key = "closing.reason", title = "reason", type = "string" },
    { key = "frame.type", title = "type", type = "uint32" },
    { key = "frame.length", title = "length", type = "uint32" },
  },
  messages = {
    ["Shot"] = {
      name = "Shot",
      tag = 1,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "([A-Za-z])(?<![ \092t])[ \092t]++([0-9]{1,20})",
            lines = "",
            opening = "",
            loose = true,
            captures = {
              {
                field = "shot.column",
                words = { "A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "L", "M", "N", "O" },
              },
              { field = "shot.row", low = 1, high = 15 },
            },
            stated = {  },
          },
        },
      },
    },
    ["Quit"] = {
      name = "Quit",
      tag = 2,
      body = {
        kind = "text",
        forms = {
          { pattern = "sair", lines = "", opening = "sair", loose = true, captures = {  }, stated = {  } },
        },
      },
    },
    ["Welcome"] = {
      name = "Welcome",
      tag = 129,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "\010Bem\092-vindo\092 ao\092 jogo\092 Batalha\092 Naval!\010",
            lines = "(?:\010(?:Bem\092-vindo\092 ao\092 jogo\092 Batalha\092 Naval!\010)?)?",
            opening = "\010Bem-vindo ao jogo Batalha Naval!\010",
            loose = false,
            captures = {  },
            stated = {  },
          },
          {
            pattern = "Bem\092-vindo(?<![ \092t])[ \092t]++ao(?<![ \092t])[ \092t]++jogo(?<![ \092t])[ \092t]++de(?<![ \092t])[ \092t]++Batalha(?<![ \092t])[ \092t]++Naval!",
            lines = "",
            opening = "Bem-vindo ao jogo de Batalha Naval!",
            loose = true,
            captures = {  },
            stated = {  },
          },
        },
      },
    },
    ["Result"] = {
      name = "Result",
      tag = 130,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "\010(?>(=+?)\010Acertou!\010)(=+)\010",
            lines = "(?:\010(?:=+\010(?:Acertou!\010(?:=+\010)?)?)?)?",
            opening = "\010",
            loose = false,
            captures = { { field = "result.top", is_run = true }, { field = "result.bottom", is_run = true } },
            stated = { { field = "result.hit", value = true } },
          },
          {
            pattern = "\010(?>(=+?)\010Errou!\010)(=+)\010",
            lines = "(?:\010(?:=+\010(?:Errou!\010(?:=+\010)?)?)?)?",
            opening = "\010",
            loose = false,
            captures = { { field = "result.top", is_run = true }, { field = "result.bottom", is_run = true } },
            stated = { { field = "result.hit", value = false } },
          },
          {
            pattern = "Acertou!",
            lines = "",
            opening = "Acertou!",
            loose = true,
            captures = {  },
            stated = { { field = "result.hit", value = true } },
          },
          {
            pattern = "Errou!",
            lines = "",
            opening = "Errou!",
            loose = true,
            captures = {  },
            stated = { { field = "result.hit", value = false } },
          },
        },
      },
    },
    ["Board"] = {
      name = "Board",
      tag = 131,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01010\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01011\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01012\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01013\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01014\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01015\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010)",
            lines = "(?:\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(?:\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:10\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:11\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:12\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:13\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:14\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:15\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?",
            opening = "    A B C D E F G H I J K L M N O\010",
            loose = false,
            captures = { { field = "board.cells" } },
            stated = {  },
          },
        },
      },
    },
    ["Attempts"] = {
      name = "Attempts",
      tag = 132,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "Voc\195\170\092 j\195\161\092 tentou:\092 ([0-9]{1,20})\092 vezes\010",
            lines = "(?:Voc\195\170\092 j\195\161\092 tentou:\092 [0-9]{1,20}\092 vezes\010)?",
            opening = "Voc\195\170 j\195\161 tentou: ",
            loose = false,
            captures = { { field = "attempts.count", low = 0, high = wide({ 6553599, 11973543, 3552, 0 }) } },
            stated = {  },
          },
        },
      },
    },
    ["Rejected"] = {
      name = "Rejected",
      tag = 133,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "\010((?:Coordenadas\092 j\195\161\092 escolhidas,\092 tente\092 novamente|Formato\092 inv\195\161lido,\092 use\092 <letra>\092 <n\195\186mero>|Comando\092 inv\195\161lido,\092 tente\092 novamente))\010",
            lines = "(?:\010(?:(?:Coordenadas\092 j\195\161\092 escolhidas,\092 tente\092 novamente|Formato\092 inv\195\161lido,\092 use\092 <letra>\092 <n\195\186mero>|Comando\092 inv\195\161lido,\092 tente\092 novamente)\010)?)?",
            opening = "\010",
            loose = false,
            captures = {
              {
                field = "rejected.problem",
                words = {
                  "Comando inv\195\161lido, tente novamente",
                  "Coordenadas j\195\161 escolhidas, tente novamente",
                  "Formato inv\195\161lido, use <letra> <n\195\186mero>",
                },
              },
            },
            stated = {  },
          },
          {
            pattern = "Comando(?<![ \092t])[ \092t]++Inv\195\161lido,(?<![ \092t])[ \092t]++Tente(?<![ \092t])[ \092t]++novamente",
            lines = "",
            opening = "Comando Inv\195\161lido, Tente novamente",
            loose = true,
            captures = {  },
            stated = { { field = "rejected.problem", value = "Comando inv\195\161lido, tente novamente" } },
          },
        },
      },
    },
    ["GameOver"] = {
      name = "GameOver",
      tag = 134,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "\010Fim\092 de\092 jogo!\092 Aqui\092 est\195\161\092 o\092 campo\092 completo:\010\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01010\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01011\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01012\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01013\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01014\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01015\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010)Navios\092 derrubados:\092 ([0-9]{1,20})\010",
            lines = "(?:\010(?:Fim\092 de\092 jogo!\092 Aqui\092 est\195\161\092 o\092 campo\092 completo:\010(?:\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(?:\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:10\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:11\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:12\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:13\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:14\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:15\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:Navios\092 derrubados:\092 [0-9]{1,20}\010)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?",
            opening = "\010Fim de jogo! Aqui est\195\161 o campo completo:\010    A B C D E F G H I J K L M N O\010",
            loose = false,
            captures = {
              { field = "game_over.cells" },
              { field = "game_over.hits", low = 0, high = wide({ 6553599, 11973543, 3552, 0 }) },
            },
            stated = {  },
          },
          {
            pattern = "\010Fim\092 de\092 jogo!\010\010Navios\092 derrubados\092 pelo\092 cliente:\092 ([0-9]{1,20})\010\010Campo\092 do\092 cliente:\010\010\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01010\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01011\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01012\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01013\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01014\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01015\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010)\010Campo\092 completo:\010\010\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01010\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01011\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01012\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01013\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01014\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\01015\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010)",
            lines = "(?:\010(?:Fim\092 de\092 jogo!\010(?:\010(?:Navios\092 derrubados\092 pelo\092 cliente:\092 [0-9]{1,20}\010(?:\010(?:Campo\092 do\092 cliente:\010(?:\010(?:\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(?:\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:10\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:11\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:12\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:13\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:14\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:15\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\010(?:Campo\092 completo:\010(?:\010(?:\092 \092 \092 \092 A\092 B\092 C\092 D\092 E\092 F\092 G\092 H\092 I\092 J\092 K\092 L\092 M\092 N\092 O\010(?:\092 1\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 2\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 3\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 4\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 5\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 6\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 7\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 8\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:\092 9\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:10\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:11\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:12\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:13\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:14\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010(?:15\092 \092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\092 [\092 OXS]\010)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?)?",
            opening = "\010Fim de jogo!\010\010Navios derrubados pelo cliente: ",
            loose = false,
            captures = {
              { field = "game_over.hits", low = 0, high = wide({ 6553599, 11973543, 3552, 0 }) },
              { field = "game_over.shots" },
              { field = "game_over.cells" },
            },
            stated = {  },
          },
        },
      },
    },
    ["Closing"] = {
      name = "Closing",
      tag = 138,
      body = {
        kind = "text",
        forms = {
          {
            pattern = "\010Fim\092 de\092 jogo!\092 ([^\092n]{1,})\010",
            lines = "(?:\010(?:Fim\092 de\092 jogo!\092 [^\092n]{1,}\010)?)?",
            opening = "\010Fim de jogo! ",
            loose = false,
            captures = { { field = "closing.reason" } },
            stated = {  },
          },
          {
            pattern = "\010Fim\092 de\092 jogo!\010",
            lines = "(?:\010(?:Fim\092 de\092 jogo!\010)?)?",
            opening = "\010Fim de jogo!\010",
            loose = false,
            captures = {  },
            stated = {  },
          },
        },
      },
    },
  },
  wires = {
    {
      port = 8081,
      suffix = "",
      transports = { "tcp", "udp" },
      client = {
        anywhere = { 1 },
        framings = {
          {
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
            trail = 0,
            kind = "frames",
            max_size = 65535,
            messages = { "Shot", "Quit" },
            rivals = {  },
            tolerant = false,
          },
        },
      },
      server = {
        anywhere = { 1 },
        framings = {
          {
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
            trail = 0,
            kind = "frames",
            max_size = 65535,
            messages = { "Welcome", "Result", "Board", "Attempts", "Rejected", "GameOver", "Closing" },
            rivals = {  },
            tolerant = true,
          },
        },
      },
    },
    {
      port = 8080,
      suffix = "_text",
      transports = { "tcp", "udp" },
      client = {
        anywhere = { 1 },
        framings = {
          {
            kind = "lines",
            ending = "\010",
            quiet = true,
            checksum_size = 0,
            max_size = 1024,
            messages = { "Shot", "Quit" },
            rivals = {  },
            tolerant = false,
          },
        },
      },
      server = {
        anywhere = { 1 },
        framings = {
          {
            kind = "prose",
            max_size = 4096,
            messages = { "Welcome", "Result", "Board", "Attempts", "Rejected", "GameOver", "Closing" },
            rivals = {  },
            tolerant = true,
          },
        },
      },
    },
  },
}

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

-- Wireshark's side ----------------------------------------------------------------------------------


local UDP = 3 -- among the types of port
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

-- For each connection, its state and which sides have spoken; and for each frame, that before it, for later passes.
local connections, earlier = {}, {}
function proto.init() connections, earlier = {}, {} end

local function connection_of(pinfo, side)
  local ends = { tostring(pinfo.src) .. " " .. pinfo.src_port, tostring(pinfo.dst) .. " " .. pinfo.dst_port }
  return side == "client" and ends[1] .. " " .. ends[2] or ends[2] .. " " .. ends[1]
end

-- A capture may begin late, or lose a message. So if the state's framings do not fit, any may.
local function cut_in(sender, course, side, input)
  local first
  for _, choices in ipairs({ not course[side] and sender.opening or sender.by_state[course.state] or {}, sender.anywhere }) do
    for _, index in ipairs(choices) do
      local found = cut(sender.framings[index], input)
      if found == MORE or not (found.is_lost or found.name == "Unknown") then return found end
      first = first and not first.is_lost and first or found
    end
  end
  return first
end

local function cut_next(wire, side, input, pinfo)
  local sender = wire[side]
  if not wire.moves then return cut(sender.framings[1], input) end
  local name, place = connection_of(pinfo, side), table.concat({ pinfo.number, input.tvb:len(), input.at }, " ")
  local course = earlier[place] or connections[name] or { state = wire.start }
  local found = cut_in(sender, course, side, input)
  if found ~= MORE and found.name and not earlier[place] then
    local moves = wire.moves[course.state] or {}
    local state = moves[found.name] or wire.leads_to[found.name] or found.name == "Unknown" and course.state or "?"
    earlier[place], connections[name] = course, { state = state, client = course.client, server = course.server }
    connections[name][side] = true
  end
  return found
end

local function dissect(wire, tvb, pinfo, tree)
  local side = pinfo.dst_port == pinfo.match_uint and "client" or "server"
  local input, names = { tvb = tvb, at = 0, is_whole = pinfo.port_type == UDP }, {}
  while input.at < tvb:len() do
    local found = cut_next(wire, side, input, pinfo)
    if found == MORE and not input.is_whole then
      pinfo.desegment_offset, pinfo.desegment_len = input.at, MORE
      break
    end
    if found == MORE then found = lost(input, "the datagram ends inside a frame") end
    if found.name then
      local range = tvb(input.at, found.size)
      local subtree = tree:add(proto, range):set_text(spec.name .. ": " .. found.name)
      subtree:add(fields.message, range, found.name)
      draw(subtree, found.items, 0)
      if found.problem then subtree:add_proto_expert_info(malformed, "Malformed: " .. found.problem) end
      table.insert(names, found.name .. (found.problem and " [malformed]" or ""))
    end
    input.at = input.at + found.size
  end
  pinfo.cols.protocol = spec.name
  if #names > 0 then pinfo.cols.info = table.concat(names, ", ") end
  return tvb:len()
end

for _, wire in ipairs(spec.wires) do
  local owner = wire.suffix == "" and proto or Proto(spec.name .. wire.suffix, spec.name .. ", plain wire")
  function owner.dissector(tvb, pinfo, tree) return dissect(wire, tvb, pinfo, tree) end
  for _, transport in ipairs(wire.transports) do
    local ports = DissectorTable.get(transport .. ".port")
    if wire.port > 0 then ports:add(wire.port, owner) else ports:add_for_decode_as(owner) end
  end
end
