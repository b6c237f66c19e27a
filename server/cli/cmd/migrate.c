#include "archive/migrate.h"
#include "cli/tapes.h"
#include "recorder/journal.h"
#include "store/data_folder.h"

static bool migrate(cli_t *cli, err_t *err)
{
    const char *data = config_text(cli->config, "data");
    archive_t archive = cli_archive(cli);
    size_t tapes;
    if (!config_text(cli->config, "database.url"))
        return err_set(err, ERR_USAGE, "say where to, with --database URL");
    if (!data_folder_check_access(data, err))
        return false;
    if (data_folder_lacks_database(data))
        return err_set(err, ERR_NOT_FOUND, "nothing is stored in %s; give the server's --data or --config", data);
    if (!archive_migrate(&archive, journal_is_in_use, &tapes, err))
        return false;
    cli_note(
        "copied the database and %s. From now on give every server and command this --database; %s is left as it was",
        cli_plural(cli->arena, (int64_t)tapes, "tape"), data);
    return true;
}

const cli_command_t cli_command_migrate = {
    .name = "migrate",
    .summary = "Move an installation from SQLite to PostgreSQL",
    .usage = "--database URL",
    .description =
        "Stop the server first, and give a database that no node has used. Tokens, grants, decisions, the audit "
        "log, tapes, replays and rules all move, or nothing does. Bearers and open runs go on working.",
    .examples = "tapegate migrate --config /etc/tapegate/tapegate.yaml --database postgresql://tapegate@db/tapegate",
    .settings = "data secrets database.url",
    .run = migrate,
};
