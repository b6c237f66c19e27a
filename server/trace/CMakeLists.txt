tapegate_layer(trace)
