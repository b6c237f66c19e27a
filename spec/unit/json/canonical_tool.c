/* For each line of JSON on stdin, prints its canonical form and then the same in ASCII, or two lines of "!". */
#include "base/fs.h"
#include "json/json.h"

#include <unistd.h>

int main(void)
{
    arena_t input = {0}, arena = {0};
    buf_t out = {0};
    str_t rest, line;
    err_t err;
    if (!fs_read_fd(&input, STDIN_FILENO, (size_t)1 << 30, &rest, &err))
        return 1;
    for (; str_split(&rest, '\n', &line); arena_reset(&arena)) {
        const json_t *value = json_parse(&arena, line, &err);
        if (!value) {
            buf_add(&out, STR("!\n!\n"));
            continue;
        }
        json_write(&out, value);
        buf_add_char(&out, '\n');
        json_write_ascii(&out, value);
        buf_add_char(&out, '\n');
    }
    bool ok = fs_write_fd(STDOUT_FILENO, buf_str(&out));
    buf_free(&out);
    arena_free(&arena);
    arena_free(&input);
    return !ok;
}
