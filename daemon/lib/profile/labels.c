#include "profile/profile.h"

#include "base/units.h"

#include <fnmatch.h>
#include <limits.h>

#define CONTAINER_ID_MIN 4

/* Text */

/* A name that is too long is cut between characters. */
static struct label_text named(const char *name, size_t spare) {
    struct label_text label = {"none"};
    size_t length = strnlen(name, sizeof(label.text) - 1 - spare);
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    if (length)
        *(char *)mempcpy(label.text, name, length) = 0;
    return label;
}

static struct label_text numbered(const char *name, const char *separator, unsigned number) {
    struct label_text label = *name ? named(name, sizeof("/4294967295")) : (struct label_text){0};
    size_t length = strlen(label.text);
    snprintf(label.text + length, sizeof(label.text) - length, "%s%u", *name ? separator : "",
             number);
    return label;
}

static struct label_text thread_text(const struct profile *profile, const struct sample *sample) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    return numbered(profile_string(profile, thread->name), "/", thread->tid);
}

static struct label_text comm_text(const struct profile *profile, const struct sample *sample) {
    return named(thread_program(profile, &profile->threads.items[sample->thread]), 0);
}

static struct label_text parent_text(const struct profile *profile, const struct sample *sample) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    return thread->ppid ? numbered(profile_string(profile, thread->parent), "/", thread->ppid)
                        : named("", 0);
}

/* Containers of different pods often have one name. */
static struct label_text container_text(const struct profile *profile,
                                        const struct sample *sample) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    const char *name = profile_string(profile, thread->container_name ?: thread->container);
    AUTO_FREE char *in_pod =
        thread->pod ? xasprintf("%s/%s", basename(profile_string(profile, thread->pod)), name)
                    : NULL;
    return named(in_pod ?: name, 0);
}

static struct label_text user_text(const struct profile *profile, const struct sample *sample) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    return thread->user || !thread->uid ? named(profile_string(profile, thread->user), 0)
                                        : numbered("", "", thread->uid);
}

/* Every wait ends in the kernel, so the module that tells is the one that asked for it. */
static struct label_text module_text(const struct profile *profile, const struct sample *sample) {
    const struct stack *stacks = profile->stacks.items;
    const struct frame *frames = profile->frames.items;
    uint32_t node =
        sample->kind == KIND_OFFCPU ? profile_user_stack(profile, sample->stack) : sample->stack;
    uint32_t module =
        frames[stacks[node].frame].module ?: frames[stacks[sample->stack].frame].module;
    return named(basename(profile_string(profile, profile->modules.items[module].path)), 0);
}

static struct label_text reason_text(UNUSED const struct profile *profile,
                                     const struct sample *sample) {
    return named(reason_names[sample->reason], 0);
}

static struct label_text syscall_text(const struct profile *profile, const struct sample *sample) {
    const struct label_set *labels = sample_labels(profile, sample);
    return labels->syscall || (int32_t)labels->syscall_number <= 0
               ? named(profile_string(profile, labels->syscall), 0)
               : numbered("syscall", "_", labels->syscall_number);
}

/* Patterns */

/* Names such as "[lost]" and "a\x2db.service" hold a glob's special characters. In a
 * UTF-8 locale fnmatch() is slow, so it is skipped for a plain name. */
static bool glob_matches(const char *pattern, const char *name) {
    return *name && (strcmp(pattern, name) == 0 ||
                     (strpbrk(pattern, "*?[") && fnmatch(pattern, name, FNM_NOESCAPE) == 0));
}

static bool number_matches(const char *pattern, uint32_t number) {
    uint64_t wanted;
    return !number_parse(pattern, &wanted) && wanted == number;
}

/* The kernel keeps only the start of a long name. */
static bool kernel_name_matches(const char *pattern, const char *name) {
    enum {
        KERNEL_NAME_MAX = 15
    };
    return glob_matches(pattern, name) ||
           (strlen(name) == KERNEL_NAME_MAX && strncmp(pattern, name, KERNEL_NAME_MAX) == 0);
}

/* The process's name, or its script with or without the folders. */
static bool comm_matches(const char *pattern, const char *const *strings,
                         const struct thread *thread) {
    return kernel_name_matches(pattern, strings[thread->comm]) ||
           glob_matches(pattern, strings[thread->program]) ||
           glob_matches(pattern, strings[thread->script]) ||
           glob_matches(pattern, basename(strings[thread->script]));
}

static bool thread_matches(const char *pattern, const char *const *strings,
                           const struct thread *thread) {
    return kernel_name_matches(pattern, strings[thread->name]);
}

/* A name or a uid. A thread with no labels, such as [lost], has uid 0 but is not root's. */
static bool user_matches(const char *pattern, const char *const *strings,
                         const struct thread *thread) {
    return glob_matches(pattern, strings[thread->user]) ||
           ((thread->uid || thread->user) && number_matches(pattern, thread->uid));
}

static bool unit_matches(const char *pattern, const char *const *strings,
                         const struct thread *thread) {
    char service[NAME_MAX + 1];
    snprintf(service, sizeof(service), "%s.service", pattern);
    return glob_matches(pattern, strings[thread->unit]) ||
           glob_matches(service, strings[thread->unit]);
}

/* That cgroup, and all below it. */
static bool cgroup_matches(const char *pattern, const char *const *strings,
                           const struct thread *thread) {
    const char *cgroup = strings[thread->cgroup];
    size_t length = strlen(pattern);
    if (strncmp(pattern, cgroup, length) == 0 && (!cgroup[length] || cgroup[length] == '/'))
        return true;
    return fnmatch(pattern, cgroup, FNM_NOESCAPE | FNM_LEADING_DIR) == 0;
}

/* With or without its namespace. */
static bool pod_matches(const char *pattern, const char *const *strings,
                        const struct thread *thread) {
    return glob_matches(pattern, strings[thread->pod]) ||
           glob_matches(pattern, basename(strings[thread->pod]));
}

/* A name, perhaps after its pod's, or an id. Either id may be cut short. */
static bool container_matches(const char *pattern, const char *const *strings,
                              const struct thread *thread) {
    const char *slash = strrchr(pattern, '/');
    if (slash) {
        AUTO_FREE char *pod = xasprintf("%.*s", (int)(slash - pattern), pattern);
        if (!pod_matches(pod, strings, thread))
            return false;
        pattern = slash + 1;
    }
    struct text wanted = text_of(pattern), container = text_of(strings[thread->container]);
    size_t length = MIN(wanted.length, container.length);
    return glob_matches(pattern, strings[thread->container_name]) ||
           glob_matches(pattern, container.at) ||
           (text_all(wanted, is_hex_digit) && text_all(container, is_hex_digit) &&
            length >= CONTAINER_ID_MIN && strncmp(pattern, container.at, length) == 0);
}

#define ROW(NAME, member, column, coding, ...) [LABEL_##NAME] = {__VA_ARGS__},

const struct label_info label_table[LABEL_COUNT] = {
    [LABEL_MODULE] = {"module", .detail = DETAIL_STACKS, .groups = true, .text = module_text},
    [LABEL_REASON] = {"reason", .of_waits = true, .groups = true, .text = reason_text},
    THREAD_LABELS(ROW) SAMPLE_LABELS(ROW)};

bool label_matches(enum label label, uint32_t value, const char *pattern,
                   const char *const *strings, const struct thread *thread) {
    const struct label_info *info = &label_table[label];
    return info->matches     ? info->matches(pattern, strings, thread)
           : info->is_number ? number_matches(pattern, value)
                             : glob_matches(pattern, strings[value]);
}

uint32_t label_value(const struct profile *profile, const struct sample *sample, enum label label) {
    return label < THREAD_LABEL_COUNT ? profile->threads.items[sample->thread].values[label]
           : label >= FIRST_SAMPLE_LABEL
               ? sample_labels(profile, sample)->values[label - FIRST_SAMPLE_LABEL]
               : 0;
}

struct label_text label_text(const struct profile *profile, const struct sample *sample,
                             enum label label) {
    const struct label_info *info = &label_table[label];
    uint32_t value = label_value(profile, sample, label);
    return info->text        ? info->text(profile, sample)
           : info->is_number ? numbered("", "", value)
                             : named(profile_string(profile, value), 0);
}

/* Ages */

static const struct {
    unsigned from_s;
    const char *text;
} age_classes[] = {{600, "over 10m"}, {180, "3m-10m"}, {60, "1m-3m"}, {30, "30s-1m"},
                   {10, "10s-30s"},   {3, "3s-10s"},   {1, "1s-3s"},  {0, "under 1s"}};

static size_t age_class_of(int64_t age_s) {
    return FIRST_WHERE(i, LENGTH(age_classes) - 1, age_classes[i].from_s <= age_s);
}

unsigned age_class_s(int64_t age_ns) {
    return age_classes[age_class_of(age_ns / NS_PER_S)].from_s;
}

const char *age_class_text(unsigned class_s) {
    return age_classes[age_class_of(class_s)].text;
}

/* Grouping */

struct word_list grouping_names(const char *before, enum label end, const char *last_separator) {
    const char *names[LABEL_COUNT];
    size_t count = 0;
    for (enum label label = 0; label < end; label++)
        if (label_table[label].groups)
            names[count++] = label_table[label].name;
    return words_join(before, names, count, last_separator);
}

const char *grouping_add(struct grouping *grouping, const char *text) {
    static _Thread_local struct word_list problem;
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, ",");
        enum label label = 0;
        while (label < LABEL_COUNT &&
               !(label_table[label].groups && strcmp(name, label_table[label].name) == 0))
            label++;
        if (label == LABEL_COUNT) {
            problem = grouping_names("a label is one of ", LABEL_COUNT, ", ");
            return problem.text;
        }
        bool repeated = false;
        for (size_t i = 0; i < grouping->count; i++)
            repeated |= grouping->labels[i] == label;
        if (!repeated)
            grouping->labels[grouping->count++] = label;
    }
    return NULL;
}

unsigned grouping_detail(const struct grouping *grouping) {
    unsigned detail = 0;
    for (size_t i = 0; i < grouping->count; i++)
        detail |= label_table[grouping->labels[i]].detail;
    return detail;
}
