/* Where the files of a profile may be now: on this host, in the containers of those of its
 * processes that still run, and in the folders that the user names. */
#pragma once

#include "base/options.h"
#include "index/job.h"
#include "profile/profile.h"

struct search {
    const string_list *folders;
    VECTOR(int) roots; /* ours first */
    /* One process for each program that was deleted while it runs. */
    VECTOR(pid_t) deleted_exe_pids;
};

/* The profile needs DETAIL_THREADS. The folders are borrowed. */
struct search *search_new(const struct profile *profile, const string_list *folders);
void search_free(struct search *search);
DEFINE_AUTO(search)

/* Paths to try in turn, each under a root that it cannot lead out of. */
struct candidate {
    int root_fd; /* or AT_FDCWD for a path that the user chose */
    char *path;
};
typedef VECTOR(struct candidate) candidates;

void candidates_clear(candidates *list);
#define AUTO_CANDIDATES CLEANUP(candidates_clear) candidates
/* A descriptor, or -errno. Only regular files are opened. */
int candidate_open(const struct candidate *candidate);

/* Each of these appends. Nothing is checked: the caller compares build ids. */
void search_executable(const struct search *search, const char *path, candidates *list);
/* `path` is the binary's. */
void search_debug_file(const struct search *search, const char *path,
                       const struct debug_query *query, candidates *list);
/* The shared file that dwz links to. A relative link is resolved from the debug file `from`. */
void search_shared_file(const struct search *search, const struct candidate *from, const char *link,
                        candidates *list);
/* In `folders` by every tail of its path, from the longest; then by the path itself. */
void search_source(const struct search *search, const string_list *folders, const char *path,
                   candidates *list);
