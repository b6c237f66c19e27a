std = "lua54"
max_line_length = 120
exclude_files = { "build/" }

files["**/*_spec.lua"] = { std = "+busted" }
files["spec/"] = { std = "+busted" }
