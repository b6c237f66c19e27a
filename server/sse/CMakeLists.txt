tapegate_layer(sse)
