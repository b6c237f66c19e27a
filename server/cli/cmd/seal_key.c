#include "base/fs.h"
#include "cli/tapes.h"
#include "store/audit.h"
#include "store/data_folder.h"

static bool rotate(cli_t *cli, err_t *err)
{
    db_t *db = cli_store(cli, err);
    if (!db || !store_audit_add(db, &(store_audit_t){.event = "seal.rotate"}, err) ||
        !tape_seal_key_rotate(cli->arena, config_text(cli->config, "data"), err))
        return false;
    cli_note("tapes are now sealed with this key, also by a running server; give it to whoever verifies them. The old "
             "one is in trusted-keys");
    return true;
}

static bool print_key(cli_t *cli, err_t *err)
{
    ed25519_key_t key;
    const char *data = config_text(cli->config, "data");
    bool is_first = !fs_exists(fs_join(cli->arena, data, "seal.key"));
    if (!data_folder_check_access(data, err) || (cli_flag(cli, "rotate") && !rotate(cli, err)) ||
        !tape_seal_key_open(data, &key, err))
        return false;
    /* Whoever forgot the server's settings would otherwise hand out a key that seals none of its tapes. */
    if (is_first)
        cli_note("%s had no key, so this one is new. For a server's key, give that server's --data or --config", data);
    cli_print(str_of(arena_printf(cli->arena, "%s\n", tape_seal_key_text(cli->arena, &key))));
    crypto_wipe(&key, sizeof key);
    return true;
}

static const cli_flag_t flags[] = {
    {.name = "rotate", .help = "First replace it with a new one. Tapes of the old one stay trusted."}, {0}};

const cli_command_t cli_command_seal_key = {
    .name = "seal-key",
    .summary = "Print the public key with which this gateway seals tapes",
    .examples = "tapegate seal-key > gateway.pub\n# elsewhere\ntapegate verify --require-seal --trust gateway.pub RUN",
    .flags = flags,
    .as_data_owner = true,
    .run = print_key,
};
