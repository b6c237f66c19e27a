#include "base/compress.h"

#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define PIECE (64 * 1024)

static bool too_large(size_t limit, err_t *err)
{
    return err_set(err, ERR_LIMIT, "the body decodes to more than the limit of %zu bytes", limit);
}

static bool decode_zlib(buf_t *out, str_t bytes, size_t limit, err_t *err)
{
    z_stream stream = {.next_in = (const Bytef *)bytes.ptr, .avail_in = (uInt)bytes.len};
    if (bytes.len > UINT_MAX || inflateInit2(&stream, MAX_WBITS + 32) != Z_OK)
        return err_set(err, ERR_FAILED, "zlib could not start");
    size_t start = out->len;
    int status = Z_OK;
    while (status == Z_OK && out->len - start <= limit) {
        stream.next_out = (Bytef *)buf_reserve(out, PIECE);
        stream.avail_out = PIECE;
        status = inflate(&stream, Z_NO_FLUSH);
        out->len += PIECE - stream.avail_out;
        if (status == Z_STREAM_END && stream.avail_in > 0)
            status = inflateReset(&stream);
    }
    bool ok = out->len - start > limit ? too_large(limit, err)
                                       : status == Z_STREAM_END || err_set(err, ERR_USAGE, "the body is not gzip: %s",
                                                                           stream.msg ? stream.msg : "it ends early");
    inflateEnd(&stream);
    return ok;
}

static bool decode_zstd(buf_t *out, str_t bytes, size_t limit, err_t *err)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    if (!stream)
        return err_set(err, ERR_FAILED, "zstd could not start");
    ZSTD_inBuffer input = {.src = bytes.ptr, .size = bytes.len};
    size_t start = out->len, pending;
    bool filled;
    do {
        ZSTD_outBuffer output = {.dst = buf_reserve(out, PIECE), .size = PIECE};
        pending = ZSTD_decompressStream(stream, &output, &input);
        out->len += output.pos;
        filled = output.pos == PIECE && pending != 0;
    } while (!ZSTD_isError(pending) && out->len - start <= limit && (input.pos < input.size || filled));
    ZSTD_freeDStream(stream);
    if (out->len - start > limit)
        return too_large(limit, err);
    return pending == 0 || err_set(err, ERR_USAGE, "the body is not zstd: %s",
                                   ZSTD_isError(pending) ? ZSTD_getErrorName(pending) : "it ends early");
}

bool compress_decode(buf_t *out, str_t encoding, str_t bytes, size_t limit, err_t *err)
{
    encoding = str_trim(encoding);
    if (str_eq_nocase(encoding, STR("gzip")) || str_eq_nocase(encoding, STR("x-gzip")) ||
        str_eq_nocase(encoding, STR("deflate")))
        return decode_zlib(out, bytes, limit, err);
    if (str_eq_nocase(encoding, STR("zstd")))
        return decode_zstd(out, bytes, limit, err);
    return err_set(err, ERR_USAGE, "the content encoding \"%.*s\" is not one of gzip, deflate and zstd",
                   STR_FMT(str_slice(encoding, 0, 40)));
}
