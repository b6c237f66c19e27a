tapegate_layer(http PACKAGES libh2o-evloop libssl libcrypto)
target_compile_definitions(tapegate_http PRIVATE H2O_USE_LIBUV=0)
