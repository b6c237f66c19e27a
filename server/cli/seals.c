#include "cli/seals.h"

#include "tape/reader.h"

static void warn(arena_t *arena, const json_t *of, str_t why, render_t *render)
{
    const char *warning =
        arena_printf(arena, "the seal of %s is broken, so this may not be what was recorded (%s)",
                     cli_printable(arena, json_as_str(json_get(of, "run"))), cli_printable(arena, why));
    if (render)
        buf_printf(&render->out, "%sWarning: %s%s\n", cli_style(render->fd, CLI_RED), warning,
                   cli_style(render->fd, CLI_PLAIN));
    else
        cli_note("%s", warning);
}

void cli_warn_of_seal(arena_t *arena, const cli_tape_t *tape, render_t *render)
{
    err_t err;
    tape_seal_t seal;
    /* Whoever reads the tape reports an index that cannot be read. Who made a seal is for `verify` to judge. */
    const json_t *index = tape_read_index(arena, tape->folder, &err);
    if (index && !tape_seal_check(arena, tape->folder, index, &tape->row, &(str_list_t){0}, &seal, &(str_t){0}, &err))
        warn(arena, index, str_of(err.message), render);
}

void cli_warn_of_remote_seal(arena_t *arena, const json_t *summary, render_t *render)
{
    if (json_get(summary, "seal_error"))
        warn(arena, json_get(summary, "index"), json_as_str(json_get(summary, "seal_error")), render);
}

void cli_warn_of_searched_seals(arena_t *arena, const json_t *page)
{
    const json_t *broken = json_get(page, "broken_seals");
    for (size_t i = 0; i < json_count(broken); i++)
        warn(arena, json_at(broken, i), json_as_str(json_get(json_at(broken, i), "error")), NULL);
}
