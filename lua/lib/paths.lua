-- Builds lists of JSON paths for what a wire format sends in several places.

local paths = {}

---Each of `tails` under each of `heads`. An empty head is the root.
---@param heads string[]
---@param tails string[]
---@return string[]
function paths.under(heads, tails)
  local all = {}
  for _, head in ipairs(heads) do
    for _, tail in ipairs(tails) do
      all[#all + 1] = head == "" and tail or head .. "." .. tail
    end
  end
  return all
end

---The lists, one after the other.
---@param ... string[]
---@return string[]
function paths.join(...)
  local all = {}
  for _, list in ipairs({ ... }) do
    table.move(list, 1, #list, #all + 1, all)
  end
  return all
end

return paths
