#include "cli/cli.h"

const config_setting_t cli_settings[] = {
    {.key = "admin_url",
     .flag = "admin-url",
     .variable = "TAPEGATE_ADMIN_URL",
     .type = CONFIG_TEXT,
     .fallback = "http://127.0.0.1:8789",
     .help = "The server that commands talk to. Their token is the secret TAPEGATE_TOKEN."},
    {0},
};
