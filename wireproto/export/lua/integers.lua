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
