tapegate_layer(tree)
