/* The canonical form is a fixed point, and the scanner survives whatever the parser refuses. */
#include "fuzz.h"
#include "json/scan.h"

void fuzz_one(arena_t *arena, str_t input)
{
    err_t err;
    json_scan_pointer(input, STR("/messages/1/content"));
    const json_t *value = json_parse(arena, input, &err);
    if (!value)
        return;
    str_t canonical = json_text(arena, value);
    const json_t *again = json_parse(arena, canonical, &err);
    FUZZ_REQUIRE(again && str_eq(json_text(arena, again), canonical));
}
