#include "config/settings.h"

#include "config/wrap.h"

static const char preamble[] =
    "# tapegate's settings. Pass this file with --config FILE or TAPEGATE_CONFIG.\n"
    "#\n"
    "# A flag wins over the environment, which wins over this file. Each setting is shown commented out,\n"
    "# with its default or an example; remove the # to change it. `a.b: value` may also be written as\n"
    "# `b: value` indented under `a:`. A relative path starts at this file's folder. Secrets never go\n"
    "# in this file.\n";

static void write_default(buf_t *out, const config_setting_t *setting)
{
    arena_t arena = {0};
    err_t ignored;
    str_t text = str_of(setting->fallback);
    if (setting->type >= CONFIG_LIST)
        json_write(out, config_parse(&arena, setting, text, &ignored));
    else if (text.len == 0 || strpbrk(text.ptr, " #[]{}*&!|>'\"%@`,"))
        json_write_string(out, text);
    else
        buf_add(out, text);
    arena_free(&arena);
}

static void write_setting(buf_t *out, const config_setting_t *setting)
{
    buf_t about = {0};
    buf_printf(&about, "%s", setting->help);
    if (setting->choices)
        buf_printf(&about, " One of %s.", setting->choices);
    if (setting->flag)
        buf_printf(&about, " Flag: --%s.", setting->flag);
    if (setting->variable)
        buf_printf(&about, " Variable: %s.", setting->variable);
    if (!setting->fallback && setting->example)
        buf_add(&about, STR(" For example:"));
    buf_add(out, STR("\n# "));
    wrap_text(out, "# ", buf_str(&about));
    buf_free(&about);

    buf_printf(out, "#%s:%s", setting->key, setting->fallback || setting->example ? " " : "");
    if (setting->fallback)
        write_default(out, setting);
    else
        buf_add(out, str_of(setting->example));
    buf_add_char(out, '\n');
}

void config_write_template(buf_t *out, const config_setting_t *const *tables)
{
    buf_add(out, str_of(preamble));
    for (const config_setting_t *setting = config_settings; setting->key; setting++)
        write_setting(out, setting);
    for (; *tables; tables++)
        for (const config_setting_t *setting = *tables; *tables != config_settings && setting->key; setting++)
            write_setting(out, setting);
}
