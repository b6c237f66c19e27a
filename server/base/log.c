#include "base/log.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/utf8.h"

#define FIELD_LIMIT 4096

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static log_level_t least_level = LOG_LEVEL_WARN;
static log_format_t line_format = LOG_FORMAT_TEXT;
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

void log_setup(log_level_t level, log_format_t format)
{
    least_level = level;
    line_format = format;
}

bool log_enabled(log_level_t level)
{
    return level >= least_level && level < LOG_LEVEL_OFF;
}

/* Logs are read in terminals too, so C1 controls are escaped with the rest. */
static void add_json_string(buf_t *line, str_t text)
{
    buf_add_char(line, '"');
    while (text.len > 0) {
        uint32_t c = 0;
        size_t len = utf8_decode(text, &c);
        if (len == 0 || c < 0x20 || (c >= 0x7F && c <= 0x9F))
            buf_printf(line, "\\u%04x", len ? c : 0xFFFD);
        else if (c == '"' || c == '\\')
            buf_printf(line, "\\%c", (char)c);
        else
            buf_add(line, str_slice(text, 0, len));
        text = str_slice(text, len ? len : 1, text.len);
    }
    buf_add_char(line, '"');
}

static void add_json(buf_t *line, log_level_t level, const char *message, const log_field_t *fields)
{
    arena_t arena = {0};
    buf_printf(line, "{\"time\":\"%s\",\"level\":\"%s\",\"msg\":", clock_format(&arena, clock_now()),
               level_names[level]);
    add_json_string(line, str_of(message));
    for (; fields->key; fields++) {
        buf_add_char(line, ',');
        add_json_string(line, str_of(fields->key));
        buf_add_char(line, ':');
        if (fields->is_number && isfinite(fields->number))
            buf_printf(line, "%.15g", fields->number);
        else if (fields->text.ptr)
            add_json_string(line, utf8_prefix(fields->text, FIELD_LIMIT));
        else
            buf_add(line, STR("null"));
    }
    buf_add_char(line, '}');
    arena_free(&arena);
}

static void add_words(buf_t *line, log_level_t level, const char *message, const log_field_t *fields)
{
    buf_printf(line, "tapegate: %s", level == LOG_LEVEL_WARN ? "warning: " : level == LOG_LEVEL_ERROR ? "error: " : "");
    utf8_add_printable(line, str_of(message), false);
    for (const char *separator = " ("; fields->key; fields++, separator = ", ") {
        buf_printf(line, "%s%s: ", separator, fields->key);
        if (fields->is_number)
            buf_printf(line, "%.15g", fields->number);
        else
            utf8_add_printable(line, utf8_prefix(fields->text, FIELD_LIMIT), false);
        if (!fields[1].key)
            buf_add_char(line, ')');
    }
}

void log_write(log_level_t level, const char *message, const log_field_t *fields)
{
    int saved_errno = errno;
    buf_t line = {0};
    (line_format == LOG_FORMAT_JSON ? add_json : add_words)(&line, level, message, fields);
    buf_add_char(&line, '\n');
    pthread_mutex_lock(&writing);
    fs_write_fd(2, buf_str(&line));
    pthread_mutex_unlock(&writing);
    buf_free(&line);
    errno = saved_errno;
}
