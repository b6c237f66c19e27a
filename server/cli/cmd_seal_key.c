#include "cli/tapes.h"

static bool print_key(cli_t *cli, err_t *err)
{
    ed25519_key_t key;
    if (!tape_seal_key_open(config_text(cli->config, "data"), &key, err))
        return false;
    cli_print(str_of(arena_printf(cli->arena, "%s\n", tape_seal_key_text(cli->arena, &key))));
    crypto_wipe(&key, sizeof key);
    return true;
}

const cli_command_t cli_command_seal_key = {
    .name = "seal-key",
    .summary = "Print the public key with which this gateway seals tapes",
    .examples = "tapegate seal-key > gateway.pub\n# elsewhere\ntapegate verify --require-seal --trust gateway.pub RUN",
    .run = print_key,
};
