#include "config/wrap.h"

static size_t last_line_length(const buf_t *out)
{
    str_t text = buf_str(out);
    const char *newline = memrchr(text.ptr, '\n', text.len);
    return newline ? (size_t)(text.ptr + text.len - newline - 1) : text.len;
}

static void wrap_line(buf_t *out, const char *prefix, str_t line)
{
    str_t word;
    for (bool first = true; str_split(&line, ' ', &word); first = false) {
        if (!first && last_line_length(out) + 1 + word.len > WRAP_COLUMNS)
            buf_printf(out, "\n%s", prefix);
        else if (!first)
            buf_add_char(out, ' ');
        buf_add(out, word);
    }
    buf_add_char(out, '\n');
}

void wrap_text(buf_t *out, const char *prefix, str_t text)
{
    str_t line;
    for (bool first = true; str_split(&text, '\n', &line); first = false) {
        if (!first && line.len > 0)
            buf_add(out, str_of(prefix));
        wrap_line(out, prefix, line);
    }
}
