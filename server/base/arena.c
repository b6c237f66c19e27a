#include "base/arena.h"
#include "base/buf.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdio.h>

#include "base/mem.h"

#define FIRST_BLOCK 1024
#define LARGEST_BLOCK (256 * 1024)
#define LARGEST_SHARED (LARGEST_BLOCK / 8) /* a larger allocation has a block to itself */
#define ALIGNMENT alignof(max_align_t)

/* Under ASan a gap follows each allocation, so that an overrun is caught as it would be on the heap. */
#ifdef __SANITIZE_ADDRESS__
#define GUARD ALIGNMENT
#else
#define GUARD 0
#endif

struct arena_block {
    struct arena_block *older;
    size_t size;
    void *memory; /* what to free: the block itself, or the buffer at whose end it lies */
    alignas(max_align_t) char bytes[];
};

static char *link_block(arena_t *arena, struct arena_block *block, void *memory, size_t size)
{
    *block = (struct arena_block){.older = arena->blocks, .size = size, .memory = memory};
    arena->blocks = block;
    arena->bytes += size;
    return block->bytes;
}

static char *add_block(arena_t *arena, size_t size)
{
    struct arena_block *block = mem_alloc(size > SIZE_MAX / 2 ? SIZE_MAX / 2 : sizeof *block + size);
    return link_block(arena, block, block, size);
}

static void fill_from(arena_t *arena, char *bytes, size_t size)
{
    arena->next = bytes;
    arena->end = bytes + size;
    ASAN_POISON_MEMORY_REGION(bytes, size);
}

static size_t padded_size(size_t size)
{
    return (size + GUARD + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
}

void *arena_alloc(arena_t *arena, size_t size)
{
    if (size > LARGEST_SHARED)
        return add_block(arena, size);
    size_t taken = padded_size(size);
    if (!arena->next || (size_t)(arena->end - arena->next) < taken) {
        size_t block = FIRST_BLOCK;
        while (block < LARGEST_BLOCK && (block < taken || block <= arena->bytes))
            block *= 2;
        fill_from(arena, add_block(arena, block), block);
    }
    void *memory = arena->next;
    arena->next += taken;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

static size_t array_size(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX ? PTRDIFF_MAX : total;
}

void *arena_zeroed(arena_t *arena, size_t count, size_t size)
{
    size_t total = array_size(count, size);
    return memset(arena_alloc(arena, total), 0, total);
}

void *arena_grow(arena_t *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (items && count < *capacity)
        return items;
    *capacity = count < 2 ? 4 : 2 * count;
    void *larger = arena_alloc(arena, array_size(*capacity, size));
    return items ? memcpy(larger, items, count * size) : larger;
}

char *arena_cstr(arena_t *arena, str_t text)
{
    if (!text.ptr)
        return NULL;
    char *copy = arena_alloc(arena, text.len + 1);
    memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return copy;
}

str_t arena_str(arena_t *arena, str_t text)
{
    return (str_t){arena_cstr(arena, text), text.len};
}

str_t buf_finish(buf_t *buf, arena_t *arena)
{
    if (buf->len <= LARGEST_SHARED) {
        str_t text = arena_str(arena, buf_str(buf));
        buf_free(buf);
        return text;
    }
    /* A large buffer becomes a block where it lies, so that its text is neither copied nor held twice. */
    size_t len = buf->len, padded = padded_size(len + 1);
    char *text = mem_resize(buf->ptr, padded + sizeof(struct arena_block), 1);
    *buf = (buf_t){0};
    text[len] = '\0';
    ASAN_POISON_MEMORY_REGION(text + len + 1, padded - len - 1);
    link_block(arena, (struct arena_block *)(text + padded), text, len + 1);
    return (str_t){text, len};
}

char *arena_vprintf(arena_t *arena, const char *format, va_list args)
{
    char small[256];
    va_list again;
    va_copy(again, args);
    int written = vsnprintf(small, sizeof small, format, args);
    size_t len = written < 0 ? 0 : (size_t)written;
    char *text = arena_alloc(arena, len + 1);
    if (len < sizeof small)
        memcpy(text, small, len);
    else
        vsnprintf(text, len + 1, format, again);
    text[len] = '\0';
    va_end(again);
    return text;
}

char *arena_printf(arena_t *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void arena_reset(arena_t *arena)
{
    struct arena_block *kept = NULL;
    for (struct arena_block *block = arena->blocks, *older; block; block = older) {
        older = block->older;
        if (!kept && block->memory == block && block->bytes + block->size == arena->end)
            kept = block;
        else
            free(block->memory);
    }
    *arena = (arena_t){.blocks = kept};
    if (!kept)
        return;
    kept->older = NULL;
    arena->bytes = kept->size;
    fill_from(arena, kept->bytes, kept->size);
}

void arena_free(arena_t *arena)
{
    /* The arena may itself live in one of its blocks. */
    struct arena_block *block = arena->blocks;
    *arena = (arena_t){0};
    for (struct arena_block *older; block; block = older) {
        older = block->older;
        free(block->memory);
    }
}

str_t arena_replace(arena_t *arena, str_t text, str_t from, str_t to)
{
    buf_t out = {0};
    for (size_t at; (at = str_find(text, from)) != STR_NOT_FOUND; text = str_slice(text, at + from.len, text.len)) {
        buf_add(&out, str_slice(text, 0, at));
        buf_add(&out, to);
    }
    buf_add(&out, text);
    return buf_finish(&out, arena);
}
