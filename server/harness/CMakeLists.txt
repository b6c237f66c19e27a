tapegate_layer(harness)
