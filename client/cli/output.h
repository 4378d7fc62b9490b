/* The file that -o names. A path that is NULL or "-" is stdout. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

bool output_is_stdout(const char *path);

/* Both return 0 or a logged -errno. Closing reports any write that failed; stdout stays open. */
int output_open(const char *path, FILE **ret);
int output_close(const char *path, FILE *out);
