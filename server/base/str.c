#include "base/str.h"

#include <stdlib.h>
#include <sys/random.h>

static char lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

str_t str_slice(str_t s, size_t start, size_t end)
{
    if (!s.ptr)
        return s;
    if (end > s.len)
        end = s.len;
    if (start > end)
        start = end;
    return (str_t){s.ptr + start, end - start};
}

int str_compare(str_t a, str_t b)
{
    size_t shared = a.len < b.len ? a.len : b.len;
    int order = shared ? memcmp(a.ptr, b.ptr, shared) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

bool str_eq_nocase(str_t a, str_t b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (lower(a.ptr[i]) != lower(b.ptr[i]))
            return false;
    return true;
}

bool str_starts(str_t s, str_t prefix)
{
    return s.len >= prefix.len && str_eq((str_t){s.ptr, prefix.len}, prefix);
}

bool str_starts_nocase(str_t s, str_t prefix)
{
    return s.len >= prefix.len && str_eq_nocase((str_t){s.ptr, prefix.len}, prefix);
}

bool str_ends(str_t s, str_t suffix)
{
    return s.len >= suffix.len && str_eq(str_slice(s, s.len - suffix.len, s.len), suffix);
}

size_t str_find(str_t s, str_t needle)
{
    if (needle.len == 0)
        return 0;
    if (needle.len > s.len)
        return STR_NOT_FOUND;
    const char *at = memmem(s.ptr, s.len, needle.ptr, needle.len);
    return at ? (size_t)(at - s.ptr) : STR_NOT_FOUND;
}

bool str_contains(str_t s, str_t needle)
{
    return str_find(s, needle) != STR_NOT_FOUND;
}

str_t str_trim(str_t s)
{
    while (s.len > 0 && is_space(s.ptr[0]))
        s = (str_t){s.ptr + 1, s.len - 1};
    while (s.len > 0 && is_space(s.ptr[s.len - 1]))
        s.len--;
    return s;
}

str_t str_skip_bom(str_t s)
{
    return str_starts(s, STR("\xEF\xBB\xBF")) ? str_slice(s, 3, s.len) : s;
}

bool str_split(str_t *rest, char separator, str_t *piece)
{
    if (!rest->ptr)
        return false;
    const char *at = memchr(rest->ptr, separator, rest->len);
    *piece = (str_t){rest->ptr, at ? (size_t)(at - rest->ptr) : rest->len};
    *rest = at ? (str_t){at + 1, rest->len - piece->len - 1} : STR_NONE;
    return true;
}

bool str_to_int(str_t s, int64_t *out)
{
    bool negative = s.len > 0 && s.ptr[0] == '-';
    if (s.len == (size_t)negative)
        return false;
    int64_t value = 0;
    for (size_t i = negative; i < s.len; i++) {
        int digit = s.ptr[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, negative ? -digit : digit, &value))
            return false;
    }
    *out = value;
    return true;
}

static uint64_t hash_seeds[2];

__attribute__((constructor)) static void seed_hashes(void)
{
    if (getrandom(hash_seeds, sizeof hash_seeds, 0) != sizeof hash_seeds)
        abort();
}

static uint64_t fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t str_hash(str_t s)
{
    uint64_t hash = hash_seeds[0] + s.len, words[2];
    size_t at = 0;
    for (; s.len - at >= sizeof words; at += sizeof words) {
        memcpy(words, s.ptr + at, sizeof words);
        hash = fold(words[0] ^ hash_seeds[1], words[1] ^ hash);
    }
    words[0] = words[1] = 0;
    if (at < s.len)
        memcpy(words, s.ptr + at, s.len - at);
    return fold(fold(words[0] ^ hash_seeds[1], words[1] ^ hash), 0x9E3779B97F4A7C15U);
}
