/* The files that hold what was stripped from a binary. Each function returns NULL if there is
 * none, or one for the caller to free. */
#pragma once

#include "indexer/program/binary.h"

/* Its debug file, from the job's caller, checked by build id or else by the link's checksum. */
struct binary *companion_debug_file(const struct binary *binary);
/* A debug file by build id. `link` says where it may be, or is empty. */
struct binary *companion_by_build_id(const char *build_id, const char *link);
/* Its MiniDebugInfo: a compressed ELF file, inside it, with the symbols that .dynsym lacks. */
struct binary *companion_embedded(const struct binary *binary);
