std = "lua54"
max_line_length = 120
exclude_files = { "build/" }

files["spec/"] = { std = "+busted" }

-- Declarations for the type checker: the functions themselves are in C.
files["lua/lib/tapegate.lua"] = { unused_args = false }
