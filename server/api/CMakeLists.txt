tapegate_collect(routes.inc "api/routes_*.c" "api/routes_(.*)\\.c")
tapegate_collect(services.inc "api/service_*.c" "api/service_(.*)\\.c")
tapegate_layer(api)
