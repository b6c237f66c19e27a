#include "archive/backup.h"
#include "base/fs.h"
#include "cli/tapes.h"
#include "store/data_folder.h"
#include "tree/copy.h"

static bool backup(cli_t *cli, err_t *err)
{
    arena_t *arena = cli->arena;
    const char *data = config_text(cli->config, "data"), *to = cli->args[0],
               *parent = fs_real_path(arena, fs_parent(arena, to));
    size_t runs = 0;
    if (config_text(cli->config, "database.url"))
        return err_set(err, ERR_USAGE,
                       "a fleet's state is in PostgreSQL and the outbox; back those up with their own tools");
    if (!data_folder_check_access(data, err))
        return false;
    if (data_folder_lacks_database(data))
        return err_set(err, ERR_NOT_FOUND, "nothing is stored in %s; give the server's --data or --config", data);
    if (fs_exists(to) || (parent && tree_is_within(parent, fs_real_path(arena, data))))
        return err_set(err, ERR_USAGE, "%s must be a new folder, outside the data folder", to);
    archive_t archive = cli_archive(cli);
    if (!archive_backup(&archive, to, &runs, err))
        return false;
    cli_note("copied the database, the keys and %s to %s; keep it as private as the data folder",
             cli_plural(arena, (int64_t)runs, "run"), to);
    return true;
}

const cli_command_t cli_command_backup = {
    .name = "backup",
    .summary = "Copy the data folder, also while a server runs",
    .usage = "NEW_FOLDER",
    .description = "The copy is a data folder. To restore it, stop the server and put the copy in its place. Settings, "
                   "secrets, your own rules and the working files of forks are not in it.",
    .examples =
        "tapegate backup /srv/backups/tapegate-monday\n# check it\ntapegate ls --data /srv/backups/tapegate-monday",
    .min_args = 1,
    .max_args = 1,
    .run = backup,
};
