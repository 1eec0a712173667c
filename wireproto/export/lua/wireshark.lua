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
