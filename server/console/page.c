#include "console/page.h"

#include "base/crypto.h"
#include "base/encode.h"

#include "console_files.inc"

#define ICON                                                                                                           \
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16' fill='none' "                    \
    "stroke='%232f6feb' stroke-width='2'%3E%3Ccircle cx='4' cy='8' r='3'/%3E%3Ccircle cx='12' cy='8' r='3'/%3E"        \
    "%3Cpath d='M4 11h8'/%3E%3C/svg%3E"

static void add_hash(buf_t *out, const char *directive, const unsigned char *text)
{
    uint8_t hash[SHA256_BYTES];
    sha256_bytes(str_of((const char *)text), hash);
    buf_printf(out, "; %s 'sha256-", directive);
    encode_base64(out, (str_t){(const char *)hash, sizeof hash});
    buf_add_char(out, '\'');
}

const char *console_policy(arena_t *arena, bool online)
{
    buf_t policy = {0};
    buf_add(&policy, STR("default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
                         "require-trusted-types-for 'script'"));
    add_hash(&policy, "script-src", console_script);
    add_hash(&policy, "style-src", console_style);
    buf_add(&policy, online ? STR("; connect-src 'self'; frame-ancestors 'none'") : STR(""));
    return buf_finish(&policy, arena).ptr;
}

void console_page_start(buf_t *out, const char *policy)
{
    buf_add(out, STR("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"));
    if (policy)
        buf_printf(out, "<meta http-equiv=\"Content-Security-Policy\" content=\"%s\">\n", policy);
    buf_printf(out,
               "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
               "<meta name=\"referrer\" content=\"no-referrer\">\n<title>tapegate</title>\n"
               "<link rel=\"icon\" href=\"%s\">\n<style>%s</style>\n<body>\n"
               "<noscript>This page needs JavaScript. In a terminal, use tapegate show.</noscript>\n",
               ICON, (const char *)console_style);
}

/* With no "<" in it, no text can end the block. */
void console_page_add_data(buf_t *out, const char *name, const json_t *value)
{
    arena_t arena = {0};
    buf_printf(out, "<script type=\"application/json\" id=\"data-%s\">", name);
    buf_add(out, arena_replace(&arena, json_text(&arena, value), STR("<"), STR("\\u003c")));
    buf_add(out, STR("</script>\n"));
    arena_free(&arena);
}

void console_page_end(buf_t *out)
{
    buf_printf(out, "<script type=\"module\">%s</script>\n</html>\n", (const char *)console_script);
}
