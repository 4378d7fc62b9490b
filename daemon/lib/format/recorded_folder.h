/* The folder that `lookback record` writes to. */
#pragma once

#include <stdbool.h>

struct recorded_folder {
    const char *path;
    int fd;
    bool is_new;
};

/* Make it, or take one that is empty. Logs why it fails, as with -ENOTEMPTY. */
int recorded_folder_open(const char *path, struct recorded_folder *ret);
/* Give what is in it to the user who ran sudo, if one did, so that the views need no root. */
void recorded_folder_keep(struct recorded_folder *output);
/* Leave things as they were before it was opened. */
void recorded_folder_discard(struct recorded_folder *output);
