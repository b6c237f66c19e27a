tapegate_layer(governance)
