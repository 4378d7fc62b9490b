/* Files from the debuginfod servers of $DEBUGINFOD_URLS, through libdebuginfod's cache, with their
 * progress on stderr. */
#pragma once

enum download {
    DOWNLOAD_DEBUG_FILE,
    DOWNLOAD_EXECUTABLE,
    DOWNLOAD_SOURCE,
};

/* A descriptor, or -ENOENT. `path` names a source file; for the others it is only shown. Once the
 * servers have failed, which is logged, they are not asked again. */
int download_open(enum download what, const char *build_id, const char *path);
