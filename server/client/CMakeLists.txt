tapegate_layer(client PACKAGES libcurl libssl libcrypto)
