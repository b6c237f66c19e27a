-- A list of words, written as one string, as a table to look them up in.

---@param words string Separated by spaces or line ends.
---@return table<string, boolean>
return function(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end
