#include "base/mem.h"

#include "base/fault.h"
#include "base/fs.h"

static void *checked(void *memory)
{
    if (memory && !fault_point("mem.alloc"))
        return memory;
    fs_write_fd(2, STR("tapegate: out of memory\n"));
    abort();
}

void *mem_alloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *mem_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mem_resize(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *mem_cstr(str_t text)
{
    if (!text.ptr)
        return NULL;
    char *copy = mem_alloc(text.len + 1);
    memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return copy;
}
