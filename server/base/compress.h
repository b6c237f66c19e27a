#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Appends `bytes` decoded from a Content-Encoding (gzip, deflate, zstd). ERR_LIMIT past `limit` decoded bytes. */
bool compress_decode(buf_t *out, str_t encoding, str_t bytes, size_t limit, err_t *err);
