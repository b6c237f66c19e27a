/* The first line is the signature and the rest the body. Only the body that the seed signs may verify. */
#include "fuzz.h"
#include "governance/events.h"

void fuzz_one(arena_t *arena, str_t input)
{
    (void)arena;
    str_t signature = {0};
    err_t err;
    str_split(&input, '\n', &signature);
    if (governance_event_verify(STR("made-up"), signature, input, 1000, &err))
        FUZZ_REQUIRE(str_is(input, "{}\n"));
}
