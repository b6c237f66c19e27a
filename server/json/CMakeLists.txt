tapegate_layer(json)
