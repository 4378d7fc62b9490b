/* The privileged half of indexing a file: find it, and hand it and its debug files to the indexer.
 * Any step can block for ever, so this runs in a child. It parses nothing. */
#pragma once

#include "symbols/images.h"

/* What opener_index() returns if the file was not found. The indexer never exits with it. */
#define OPENER_UNREACHABLE (-ENXIO)

/* Write the index of the sighted file to `output_fd`. `arguments` are the indexer's. */
int opener_index(const struct sighting *sighting, const struct images_options *options,
                 const char *const *arguments, int output_fd);
