#include "profile/selection.h"

#include "base/units.h"

#include <string.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"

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

static _Thread_local struct word_list problem;

const char *selection_add_regex(struct selection *selection, bool exclude, const char *text) {
    if (!exclude && selection->matches.count == SELECTION_MATCHES_MAX)
        return "too many patterns to match";
    regex_t regex;
    int error = regcomp(&regex, text, REG_EXTENDED | REG_NOSUB);
    if (error) {
        regerror(error, &regex, problem.text, sizeof(problem.text));
        return problem.text;
    }
    if (exclude)
        VECTOR_PUSH(&selection->excludes, regex);
    else
        VECTOR_PUSH(&selection->matches, regex);
    return NULL;
}

static const char *add_reason(struct selection *selection, const char *name) {
    for (unsigned reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        if (strcmp(name, reason_names[reason]) == 0) {
            selection->reasons |= 1U << reason;
            return NULL;
        }
    }
    problem = words_join("a reason is one of ", reason_names + 1, REASON_COUNT - 1, ", ");
    return problem.text;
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

static const char *add_entry(struct selection *selection, enum label label, const char *entry) {
    uint64_t id;
    char *kept;
    if (!*entry)
        return "an entry of the list is empty";
    if (label == LABEL_REASON)
        return add_reason(selection, entry);
    if (label_table[label].is_number) {
        if (number_parse(entry, &id) || id > INT32_MAX)
            return "not a list of numbers such as 1200,1201";
        kept = xasprintf("%u", (unsigned)id);
    } else {
        kept = label == LABEL_CGROUP ? cgroup_pattern(entry) : xstrdup(entry);
    }
    VECTOR_PUSH(&selection->lists[label], kept);
    return NULL;
}

const char *selection_add(struct selection *selection, enum label label, const char *text) {
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        const char *wrong = add_entry(selection, label, strsep(&rest, ","));
        if (wrong)
            return wrong;
    }
    return NULL;
}

static inline bool has_value(const struct selection *selection, enum label label, uint32_t value,
                             const struct profile *profile, const struct thread *thread) {
    for (size_t i = 0; i < selection->lists[label].count; i++)
        if (label_matches(label, value, selection->lists[label].items[i], profile->strings.items,
                          thread))
            return true;
    return !selection->lists[label].count;
}

bool selection_has_thread(const struct selection *selection, const struct profile *profile,
                          uint32_t thread) {
    const struct thread *labels = &profile->threads.items[thread];
    for (enum label label = 0; label < THREAD_LABEL_COUNT; label++)
        if (!has_value(selection, label, labels->values[label], profile, labels))
            return false;
    return true;
}

bool selection_has_labels(const struct selection *selection, const struct profile *profile,
                          uint32_t labels) {
    uint32_t probe = profile->label_sets.items[labels].probe;
    if (probe && selection->probe && strcmp(profile_string(profile, probe), selection->probe) != 0)
        return false;
    LABEL_FOREACH(value, info, &profile->label_sets.items[labels])
        if (!has_value(selection, info - label_table, *value, profile, NULL))
            return false;
    return true;
}

unsigned selection_filtered_detail(const struct selection *selection) {
    unsigned detail = 0;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        detail |= selection->lists[label].count ? label_table[label].detail : 0;
    return detail;
}
