#include "fuzz.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) // NOLINT(readability-identifier-naming)
{
    arena_t arena = {0};
    fuzz_one(&arena, (str_t){(const char *)data, size});
    arena_free(&arena);
    return 0;
}

const char *fuzz_file(const char *name, str_t content)
{
    FILE *file = fopen(name, "wb");
    FUZZ_REQUIRE(file && (content.len == 0 || fwrite(content.ptr, content.len, 1, file) == 1) && fclose(file) == 0);
    return name;
}
