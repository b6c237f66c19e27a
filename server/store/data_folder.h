/* Tells a data folder that holds no database from one that this user may not look into, such as a service's. */
#pragma once

#include "base/err.h"

/* Fails if the folder is closed to this user. A folder that does not exist yet passes. */
bool data_folder_check_access(const char *data, err_t *err);

/* False also for a folder that is closed to this user, so that db_open gets to name that cause. */
bool data_folder_lacks_database(const char *data);
