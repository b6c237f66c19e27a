tapegate_collect(schemas.inc store/schema_*.c "store/schema_(.*)\\.c")
tapegate_layer(store PACKAGES sqlite3 libpq)
