#include "profile/folded.h"
#include "profile/selection.h"

#include <string.h>

const char *const label_names[LABEL_COUNT] = {
    "pid", "thread", "user", "unit", "container", "script", "module", "reason", "syscall",
};

static const unsigned label_details[LABEL_COUNT] = {
    [LABEL_PID] = DETAIL_THREADS,        [LABEL_THREAD] = DETAIL_THREADS,
    [LABEL_USER] = DETAIL_SERVICES,      [LABEL_UNIT] = DETAIL_SERVICES,
    [LABEL_CONTAINER] = DETAIL_SERVICES, [LABEL_SCRIPT] = DETAIL_SERVICES,
    [LABEL_MODULE] = DETAIL_STACKS,
};

const char *grouping_add(struct grouping *grouping, const char *text) {
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, ",");
        enum label label = 0;
        while (label < LABEL_COUNT && strcmp(name, label_names[label]) != 0)
            label++;
        if (label == LABEL_COUNT)
            return "a label is one of pid, thread, user, unit, container, script, module, reason, "
                   "syscall";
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
        detail |= label_details[grouping->labels[i]];
    return detail;
}

/* Every wait ends in the kernel, so the module that tells is the one that asked for it. */
static const char *sample_module(const struct profile *profile, const struct sample *sample) {
    const struct stack *stacks = profile->stacks.items;
    const struct frame *frames = profile->frames.items;
    uint32_t node =
        sample->kind == KIND_OFFCPU ? profile_user_stack(profile, sample->stack) : sample->stack;
    uint32_t module =
        frames[stacks[node].frame].module ?: frames[stacks[sample->stack].frame].module;
    return basename(profile_string(profile, profile->modules.items[module].path));
}

/* A name that is too long is cut between characters. */
static struct label_text text_of(const char *name, size_t spare) {
    struct label_text label = {"none"};
    size_t length = strnlen(name, sizeof(label.text) - 1 - spare);
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    if (length)
        *(char *)mempcpy(label.text, name, length) = 0;
    return label;
}

static struct label_text numbered(const char *name, const char *separator, unsigned number) {
    struct label_text label = *name ? text_of(name, sizeof("/4294967295")) : (struct label_text){0};
    size_t length = strlen(label.text);
    snprintf(label.text + length, sizeof(label.text) - length, "%s%u", *name ? separator : "",
             number);
    return label;
}

struct label_text label_text(const struct profile *profile, const struct sample *sample,
                             enum label label) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    switch (label) {
    case LABEL_PID:
        return numbered("", "", thread->pid);
    case LABEL_THREAD:
        return numbered(profile_string(profile, thread->name), "/", thread->tid);
    case LABEL_USER:
        return thread->user || !thread->uid ? text_of(profile_string(profile, thread->user), 0)
                                            : numbered("", "", thread->uid);
    case LABEL_UNIT:
        return text_of(profile_string(profile, thread->unit), 0);
    case LABEL_CONTAINER:
        return text_of(profile_string(profile, thread->container), 0);
    case LABEL_SCRIPT:
        return text_of(profile_string(profile, thread->script), 0);
    case LABEL_MODULE:
        return text_of(sample_module(profile, sample), 0);
    case LABEL_REASON:
        return text_of(reason_names[sample->reason], 0);
    default:
        if (sample->kind != KIND_OFFCPU || sample->syscall < 0)
            return text_of("", 0);
        if (syscall_name(sample->syscall))
            return text_of(syscall_name(sample->syscall), 0);
        return numbered("syscall", "_", sample->syscall);
    }
}
