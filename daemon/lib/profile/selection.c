#include "profile/selection.h"

#include "base/units.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CONTAINER_ID_MIN 4

void selection_clear(struct selection *selection) {
    for (size_t i = 0; i < LENGTH(selection->lists); i++) {
        VECTOR_FOREACH(entry, &selection->lists[i])
            free(*entry);
        VECTOR_FREE(&selection->lists[i]);
    }
    VECTOR_FOREACH(regex, &selection->matches)
        regfree(regex);
    VECTOR_FOREACH(regex, &selection->excludes)
        regfree(regex);
    VECTOR_FREE(&selection->matches);
    VECTOR_FREE(&selection->excludes);
}

const char *kind_parse(const char *text, unsigned *ret_parts) {
    unsigned parts = strcmp(text, "wall") == 0 ? 1U << KIND_CPU | 1U << KIND_OFFCPU : 0;
    for (unsigned kind = 0; kind < KIND_COUNT; kind++)
        if (strcmp(text, kind_names[kind]) == 0)
            parts = 1U << kind;
    if (!parts)
        return "not one of cpu, offcpu, wall, faults";
    *ret_parts = parts;
    return NULL;
}

static _Thread_local char problem[256];

static const char *add_regex(struct selection *selection, enum filter filter, const char *text) {
    if (filter == FILTER_MATCH && selection->matches.count == SELECTION_MATCHES_MAX)
        return "too many patterns to match";
    regex_t regex;
    int error = regcomp(&regex, text, REG_EXTENDED | REG_NOSUB);
    if (error) {
        regerror(error, &regex, problem, sizeof(problem));
        return problem;
    }
    if (filter == FILTER_MATCH)
        VECTOR_PUSH(&selection->matches, regex);
    else
        VECTOR_PUSH(&selection->excludes, regex);
    return NULL;
}

static const char *add_reason(struct selection *selection, const char *name) {
    size_t length = snprintf(problem, sizeof(problem), "a reason is one of");
    for (unsigned reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        if (strcmp(name, reason_names[reason]) == 0) {
            selection->reasons |= 1U << reason;
            return NULL;
        }
        length += snprintf(problem + length, sizeof(problem) - length, "%s %s",
                           reason == REASON_NONE + 1 ? "" : ",", reason_names[reason]);
    }
    return problem;
}

/* As threads carry it: from the root of the hierarchy, with no slash at the end. */
static char *cgroup_pattern(const char *path) {
    size_t mount = strlen(CGROUP_MOUNT);
    if (strncmp(path, CGROUP_MOUNT, mount) == 0 && (path[mount] == '/' || !path[mount]))
        path += mount;
    char *pattern = xasprintf("/%s", path + strspn(path, "/"));
    for (size_t length = strlen(pattern); length && pattern[length - 1] == '/';)
        pattern[--length] = 0;
    return pattern;
}

static const char *add_entry(struct selection *selection, enum filter filter, const char *entry) {
    uint64_t id;
    char *kept;
    if (!*entry)
        return "an entry of the list is empty";
    if (filter == FILTER_REASON)
        return add_reason(selection, entry);
    if (filter == FILTER_PID || filter == FILTER_TID) {
        if (number_parse(entry, &id) || id > INT32_MAX)
            return "not a list of numbers such as 1200,1201";
        kept = xasprintf("%u", (unsigned)id);
    } else {
        kept = filter == FILTER_CGROUP ? cgroup_pattern(entry) : xstrdup(entry);
    }
    VECTOR_PUSH(&selection->lists[filter], kept);
    return NULL;
}

const char *selection_add(struct selection *selection, enum filter filter, const char *text) {
    if (filter == FILTER_MATCH || filter == FILTER_EXCLUDE)
        return add_regex(selection, filter, text);
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        const char *wrong = add_entry(selection, filter, strsep(&rest, ","));
        if (wrong)
            return wrong;
    }
    return NULL;
}

/* Names such as "[lost]" and "a\x2db.service" hold a glob's special characters. */
static bool glob_matches(const char *pattern, const char *name) {
    return *name && (strcmp(pattern, name) == 0 || fnmatch(pattern, name, FNM_NOESCAPE) == 0);
}

static bool number_matches(const char *pattern, uint32_t number) {
    uint64_t wanted;
    return !number_parse(pattern, &wanted) && wanted == number;
}

/* The kernel keeps only the start of a long name. */
static bool task_name_matches(const char *pattern, const char *name) {
    enum {
        KERNEL_NAME_MAX = 15
    };
    return glob_matches(pattern, name) ||
           (strlen(name) == KERNEL_NAME_MAX && strncmp(pattern, name, KERNEL_NAME_MAX) == 0);
}

static bool unit_matches(const char *pattern, const char *unit) {
    char service[NAME_MAX + 1];
    snprintf(service, sizeof(service), "%s.service", pattern);
    return glob_matches(pattern, unit) || glob_matches(service, unit);
}

static bool cgroup_matches(const char *pattern, const char *cgroup) {
    size_t length = strlen(pattern);
    if (strncmp(pattern, cgroup, length) == 0 && (!cgroup[length] || cgroup[length] == '/'))
        return true;
    return fnmatch(pattern, cgroup, FNM_NOESCAPE | FNM_LEADING_DIR) == 0;
}

/* Either id may be the shorter one. */
static bool container_matches(const char *pattern, const char *container) {
    static const char digits[] = "0123456789abcdef";
    size_t length = MIN(strlen(pattern), strlen(container));
    bool ids = !pattern[strspn(pattern, digits)] && !container[strspn(container, digits)];
    return glob_matches(pattern, container) ||
           (ids && length >= CONTAINER_ID_MIN && strncmp(pattern, container, length) == 0);
}

static bool entry_matches(enum filter filter, const char *pattern, const char *const *strings,
                          const struct thread *thread) {
    switch (filter) {
    case FILTER_PID:
        return number_matches(pattern, thread->pid);
    case FILTER_TID:
        return number_matches(pattern, thread->tid);
    case FILTER_COMM:
        return task_name_matches(pattern, strings[thread->comm]) ||
               glob_matches(pattern, strings[thread->script]) ||
               glob_matches(pattern, basename(strings[thread->script]));
    case FILTER_THREAD:
        return task_name_matches(pattern, strings[thread->name]);
    case FILTER_USER:
        /* A thread with no labels, such as [lost], has uid 0 but is not root's. */
        return glob_matches(pattern, strings[thread->user]) ||
               ((thread->uid || thread->user) && number_matches(pattern, thread->uid));
    case FILTER_UNIT:
        return unit_matches(pattern, strings[thread->unit]);
    case FILTER_CGROUP:
        return cgroup_matches(pattern, strings[thread->cgroup]);
    default:
        return container_matches(pattern, strings[thread->container]);
    }
}

bool selection_has_thread(const struct selection *selection, const struct profile *profile,
                          uint32_t thread) {
    for (unsigned filter = 0; filter < LENGTH(selection->lists); filter++) {
        bool found = selection->lists[filter].count == 0;
        VECTOR_FOREACH(entry, &selection->lists[filter])
            found = found || entry_matches(filter, *entry, profile->strings.items,
                                           &profile->threads.items[thread]);
        if (!found)
            return false;
    }
    return true;
}

bool selection_splits_services(const struct selection *selection) {
    return selection->lists[FILTER_PID].count || selection->lists[FILTER_TID].count ||
           selection->lists[FILTER_THREAD].count;
}
