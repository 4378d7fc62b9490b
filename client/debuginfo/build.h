/* A module of a profile, found again by its build id: as the executable itself if that is to be
 * had, or else as its debug file. Only the sandboxed indexer reads either. */
#pragma once

#include "base/buffer.h"
#include "client/debuginfo/search.h"
#include "index/inline_stacks.h"

struct build {
    const struct search *search;
    const char *path, *build_id; /* borrowed from the profile */
    int fd;
    struct candidate latest; /* the file that was opened last; its path may be NULL */
    candidates offered;      /* for the indexer's present query */
    struct buffer answer;    /* of build_chains() */
};

/* Returns NULL if there is no such file. With `needs_code`, only the executable will do. */
struct build *build_find(const struct search *search, const struct profile *profile,
                         uint32_t module, bool needs_code);
void build_free(struct build *build);
DEFINE_AUTO(build)

/* These two log why they fail. */

/* Its functions, with the names that its debug file adds. The caller unmaps it. */
int build_index(struct build *build, struct index *ret);
/* For sorted addresses. The strings are borrowed from the build. */
int build_chains(struct build *build, const uint64_t *addresses, size_t count,
                 struct inline_stacks **ret);
