tapegate_layer(scrub)
