/* The first line is a tape's index, and each later one an entry. */
#include "fuzz.h"
#include "tape/reader.h"

#include <unistd.h>

void fuzz_one(arena_t *arena, str_t input)
{
    str_t line = {0};
    size_t count = 0, steps = 0;
    err_t err;
    str_split(&input, '\n', &line);
    fuzz_file("index.json", line);
    while (count < 8 && str_split(&input, '\n', &line))
        fuzz_file(tape_entry_path(arena, ".", ++count), line);
    tape_verify(".", &steps, &err);
    FUZZ_REQUIRE(steps <= count);
    while (count > 0)
        unlink(tape_entry_path(arena, ".", count--));
}
