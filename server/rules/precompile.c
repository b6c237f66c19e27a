/* precompile OUTPUT FILE...: a step of the build, which writes the table that rules/precompiled.h declares.
 *
 * The files come in the order of a tree's sources. This program uses none of the layers, since a sanitized build of
 * those cannot run on every system that can compile it. */
#include <lauxlib.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define MAX_TEXT_BYTES (1 << 20)
#define ANNOTATIONS_ONLY "---@meta"

typedef struct {
    FILE *file;
    size_t bytes;
} output_t;

static int write_bytecode(lua_State *lua, const void *bytes, size_t size, void *context)
{
    (void)lua;
    output_t *out = context;
    for (size_t i = 0; i < size; i++)
        fprintf(out->file, "\\%o%s", ((const unsigned char *)bytes)[i], ++out->bytes % 32 ? "" : "\"\n\"");
    return 0;
}

/* A file that does not compile gets no digest, so that tapegate compiles it and reports the error in its usual way. */
static void write_entry(lua_State *lua, FILE *file, int number, const char *text, size_t size)
{
    char name[32];
    snprintf(name, sizeof(name), "=#%d", number);
    if (luaL_loadbufferx(lua, text, size, name, "t") != LUA_OK) {
        fputs("{\"\", {0}},\n", file);
        return;
    }
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)text, size, digest);
    fputs("{\"", file);
    for (size_t i = 0; i < sizeof(digest); i++)
        fprintf(file, "%02x", digest[i]);
    fputs("\", {\"", file);
    output_t out = {file, 0};
    lua_dump(lua, write_bytecode, &out, false);
    fprintf(file, "\", %zu}},\n", out.bytes);
}

int main(int argc, char **argv)
{
    static char text[MAX_TEXT_BYTES + 1];
    lua_State *lua = luaL_newstate();
    FILE *file = lua && argc > 2 ? fopen(argv[1], "w") : NULL;
    if (!file) {
        perror("precompile");
        return 1;
    }
    fputs("#include \"rules/precompiled.h\"\nconst precompiled_t precompiled_files[] = {\n", file);
    int count = 0;
    for (int i = 2; i < argc; i++, lua_settop(lua, 0)) {
        FILE *source = fopen(argv[i], "r");
        if (!source) {
            perror(argv[i]);
            return 1;
        }
        size_t size = fread(text, 1, MAX_TEXT_BYTES, source);
        text[size] = '\0';
        fclose(source);
        if (strncmp(text, ANNOTATIONS_ONLY, strlen(ANNOTATIONS_ONLY)) != 0)
            write_entry(lua, file, count++, text, size);
    }
    fprintf(file, "};\nconst size_t precompiled_count = %d;\nconst char precompiled_by[] = \"%s\";\n", count,
            lua_ident);
    lua_close(lua);
    return fclose(file) != 0;
}
