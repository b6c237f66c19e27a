/* Typing one setting's value. Private to this layer. */
#pragma once

#include "config/settings.h"

/* `raw` is text, or lists and maps of text. A relative path starts at `folder`, or if that is NULL the working one. */
json_t *config_convert(arena_t *arena, const config_setting_t *setting, const json_t *raw, const char *folder,
                       err_t *err);
