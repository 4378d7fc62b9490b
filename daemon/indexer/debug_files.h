/* The files that hold what was stripped from a binary. Each function returns NULL if there is
 * none, or one for the caller to free. */
#pragma once

#include "indexer/binary.h"

/* The binary's debug file, from the job's caller, checked by build id or else by the link's
 * checksum. */
struct binary *debug_file_find(const struct binary *binary);
/* What dwz split off from several debug files. `link` is the path that one of them gives. */
struct binary *debug_file_find_shared(const char *build_id, const char *link);
/* The binary's MiniDebugInfo: a compressed ELF file, inside it, with the symbols that .dynsym
 * lacks. */
struct binary *debug_file_embedded(const struct binary *binary);
