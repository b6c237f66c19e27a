tapegate_layer(tape PACKAGES libarchive)
