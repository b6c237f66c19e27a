/* Each line is a req_delta. They are given a true chain, so that the reader gets as far as rebuilding them. */
#include "fuzz.h"
#include "tape/hash.h"
#include "tape/reader.h"

#include <unistd.h>

static size_t write_tape(arena_t *arena, str_t input)
{
    digest_t genesis = tape_genesis(STR("a.b")), head = genesis;
    size_t count = 0;
    err_t err;
    for (str_t line; count < 8 && str_split(&input, '\n', &line);) {
        json_t *entry = json_object(arena);
        json_set(arena, entry, "seq", json_int(arena, (int64_t)++count));
        json_set(arena, entry, "prev_hash", json_cstr(arena, head.hex));
        json_set(arena, entry, "req_delta", json_parse(arena, line, &err));
        json_set(arena, entry, "resp", json_object(arena));
        str_t text = json_text(arena, entry);
        head = sha256_of(text);
        fuzz_file(tape_entry_path(arena, ".", count), text);
    }
    fuzz_file("index.json", str_of(arena_printf(arena,
                                                "{\"schema\":\"" TAPE_SCHEMA "\",\"run\":\"a.b\",\"genesis\":\"%s\","
                                                "\"head\":\"%s\",\"entries\":%zu}",
                                                genesis.hex, head.hex, count)));
    return count;
}

void fuzz_one(arena_t *arena, str_t input)
{
    size_t count = write_tape(arena, input);
    err_t err;
    tape_reader_t *reader = tape_reader_open(".", TAPE_CHECK_CHAIN, &err);
    FUZZ_REQUIRE(reader);
    /* Requests share their parts, and a later step must not change an earlier one's. */
    const json_t *requests[8];
    str_t texts[8];
    size_t read = 0;
    for (tape_step_t step; read < count && tape_reader_next(reader, arena, &step, &err) == TAPE_READ_STEP; read++)
        texts[read] = json_text(arena, requests[read] = step.request);
    for (size_t i = 0; i < read; i++)
        FUZZ_REQUIRE(str_eq(json_text(arena, requests[i]), texts[i]));
    tape_reader_close(reader);
    while (count > 0)
        unlink(tape_entry_path(arena, ".", count--));
}
