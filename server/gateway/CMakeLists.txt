tapegate_collect(stages.inc "gateway/stage_*.c" "gateway/stage_(.*)\\.c")
tapegate_layer(gateway)
