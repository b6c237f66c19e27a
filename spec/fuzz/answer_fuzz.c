/* An allow has a receipt, no failure, and is about the approval that was asked for. */
#include "fuzz.h"
#include "governance/wire.h"

void fuzz_one(arena_t *arena, str_t input)
{
    wire_answer_t answer = wire_answer_read(arena, input, &(wire_expected_t){.key = "k", .approval = "A-1"});
    if (answer.outcome == GOVERNANCE_ALLOW)
        FUZZ_REQUIRE(answer.receipt && !answer.failure && (!answer.approval || strcmp(answer.approval, "A-1") == 0));
}
