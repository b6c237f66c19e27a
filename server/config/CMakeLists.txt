tapegate_layer(config PACKAGES yaml-0.1)
