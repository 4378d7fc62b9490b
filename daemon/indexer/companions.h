/* The files that hold what was stripped from a binary. Each function returns NULL if there is
 * none, or one for the caller to free. */
#pragma once

#include "indexer/binary.h"

/* Its debug file, from the job's caller, checked by build id or else by the link's checksum. */
struct binary *companion_debug_file(const struct binary *binary);
/* What dwz split off from several debug files. `link` is the path that one of them gives. */
struct binary *companion_shared_file(const char *build_id, const char *link);
/* Its MiniDebugInfo: a compressed ELF file, inside it, with the symbols that .dynsym lacks. */
struct binary *companion_embedded(const struct binary *binary);
