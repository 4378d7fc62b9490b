/* The folder that a recording is written to. */
#pragma once

#include <stdbool.h>

struct record_output {
    const char *path;
    int fd;
    bool is_new;
};

/* Make it, or take one that is empty. Logs why it fails. */
int record_output_open(const char *path, struct record_output *ret);
/* Give what is in it to the user who ran sudo, if one did, so that the views need no root. */
void record_output_keep(struct record_output *output);
/* Leave things as they were before it was opened. */
void record_output_discard(struct record_output *output);
