tapegate_layer(base PACKAGES libcrypto libpcre2-8 zlib libzstd)
