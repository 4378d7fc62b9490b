/* The privileged half of indexing a file: find it, and hand it and its debug files to the indexer.
 * Any step can block for ever, so this runs in a child. It parses nothing. */
#pragma once

#include "processes/images.h"

/* What opener_index() returns if the file was not found, and if it is no ELF file of any kind. The
 * indexer never exits with either. */
#define OPENER_UNREACHABLE (-ENXIO)
#define OPENER_NOT_ELF (-EMEDIUMTYPE)

/* Write the index of the mapped file to `output_fd`. `arguments` are the indexer's. */
int opener_index(const struct image_mapping *mapping, const struct images_options *options,
                 const char *const *arguments, int output_fd);
