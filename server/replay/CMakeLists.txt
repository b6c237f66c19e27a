tapegate_layer(replay)
