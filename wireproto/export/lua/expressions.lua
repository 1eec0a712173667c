-- The protocol -------------------------------------------------------------------------------------

local function truthy(value) return value and value ~= 0 and value ~= "" end

local function get(context, ...)
  for _, key in ipairs({ ... }) do
    context = type(context) == "table" and context[key] or error(UNREADABLE)
  end
  return context
end

local spec = {}
