#include "store/data_folder.h"

#include <errno.h>
#include <unistd.h>

#include "base/fs.h"
#include "store/db.h"

/* 0 if the database is there, or else the errno that says why it cannot be seen. */
static int look_for_database(const char *data)
{
    arena_t arena = {0};
    int cause = access(fs_join(&arena, data, DB_FILE), F_OK) == 0 ? 0 : errno;
    arena_free(&arena);
    return cause;
}

bool data_folder_check_access(const char *data, err_t *err)
{
    return look_for_database(data) != EACCES ||
           err_set(err, ERR_FAILED,
                   "cannot enter the data folder %s: Permission denied; run this as the user who owns it", data);
}

bool data_folder_lacks_database(const char *data)
{
    int cause = look_for_database(data);
    return cause != 0 && cause != EACCES;
}
