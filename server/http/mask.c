#include "http/mask.h"

/* A shorter key is a stand-in such as "ollama", and hiding it would damage what the model wrote. */
#define SHORTEST_REAL_KEY 16
#define SHORTEST_QUOTE 8

http_mask_t http_mask_for(str_t key, int status)
{
    size_t shortest = status == 401 || status == 403 ? SHORTEST_QUOTE : SHORTEST_REAL_KEY;
    if (key.len < shortest)
        return (http_mask_t){0};
    return (http_mask_t){key, status < 400 ? key.len : shortest};
}

static void hide_pieces_from(const http_mask_t *mask, size_t start, char *text, const char *end)
{
    str_t rest = str_slice(mask->key, start, mask->key.len);
    while ((text = memmem(text, (size_t)(end - text), rest.ptr, mask->shortest))) {
        for (size_t i = 0; i < rest.len && text < end && *text == rest.ptr[i]; i++)
            *text++ = '*';
    }
}

void http_mask_apply(const http_mask_t *mask, char *text, size_t len)
{
    if (!mask->shortest || len < mask->shortest)
        return;
    for (size_t start = 0; start + mask->shortest <= mask->key.len; start++)
        hide_pieces_from(mask, start, text, text + len);
}

size_t http_mask_undecided(const http_mask_t *mask, str_t text)
{
    size_t longest = mask->key.len ? mask->key.len - 1 : 0;
    for (size_t len = text.len < longest ? text.len : longest; len > 0; len--)
        if (text.ptr[text.len - len] == mask->key.ptr[0] && memcmp(text.ptr + text.len - len, mask->key.ptr, len) == 0)
            return len;
    return 0;
}
