/* The labels of threads and their processes. */
#include <xxhash.h>

#include "naming/cgroups.h"
#include "naming/internal.h"

static uint32_t add_comm(struct naming *naming, const char comm[COMM_BYTES]) {
    return add_slice(naming, (struct text){comm, strnlen(comm, COMM_BYTES)});
}

uint32_t name_no_thread(struct naming *naming, const char *comm) {
    return profile_add_thread(naming->profile, &(struct thread){.comm = add_string(naming, comm)});
}

static uint32_t add_user(struct naming *naming, uint32_t uid) {
    char number[16];
    snprintf(number, sizeof(number), "%u", uid);
    return add_string(naming, users_name(&naming->namer->users, uid) ?: number);
}

/* 0 unless the process is known to be brief. Those that were merged in a storm all are. */
static uint32_t ancestor_of(const struct raw_window *window, const struct raw_thread *raw) {
    size_t number = table_number(&window->brief_numbers, raw->labels.pid);
    const struct brief_process *brief = number ? VECTOR_AT(&window->briefs, number - 1) : NULL;
    if (brief && brief->started_ns == (int64_t)raw->origin.started)
        return brief->ancestor;
    return raw->labels.process || raw->labels.is_kernel ? 0 : raw->origin.elder_pid;
}

/* All labels but the thread's own id and name. */
static struct thread name_process(struct naming *naming, const struct raw_thread *raw) {
    const struct thread_labels *labels = &raw->labels;
    bool idle = labels->process && !labels->pid;
    struct container_labels container =
        containers_find(naming->namer->options.containers, raw->cgroup);
    struct program_labels program =
        programs_find(naming->namer->options.programs, labels, &raw->origin);
    struct thread thread = {
        .pid = labels->pid,
        .uid = labels->uid,
        /* Each CPU's idle task has its own name, and all are process 0. */
        .comm = idle ? add_string(naming, "swapper") : add_comm(naming, labels->comm),
        .user = add_user(naming, labels->uid),
        .cgroup = add_string(naming, raw->cgroup),
        .unit = add_slice(naming, cgroup_unit(raw->cgroup)),
        .container = add_slice(naming, cgroup_container(raw->cgroup)),
        .container_name = add_string(naming, container.name),
        .pod = add_string(naming, container.pod),
        .ppid = raw->origin.ppid,
        .parent = raw->origin.ppid ? add_comm(naming, raw->origin.parent_comm) : 0,
        .ancestor = ancestor_of(naming->raw_window, raw),
        .program = add_string(naming, program.name),
    };
    if (!thread.comm)
        thread.comm = add_string(naming, "[unnamed]");
    const struct instance *instance =
        runtimes_find_instance(naming->namer->options.runtimes, labels->process);
    const char *script =
        instance && *instance_script(instance) ? instance_script(instance) : program.script;
    thread.script = add_string(naming, *program.application ? program.application : script);
    if (instance) {
        AUTO_FREE char *hint = instance_hint(instance);
        thread.hint = add_string(naming, hint ?: "");
    }
    return thread;
}

uint32_t name_thread(struct naming *naming, uint64_t hash) {
    uint32_t known = table_number(&naming->threads, hash);
    if (known)
        return known;
    const struct raw_thread *raw = dictionary_thread(naming->namer->options.dictionary, hash);
    if (!raw)
        return name_no_thread(naming, MARKER_LOST);

    struct thread_labels shared = raw->labels;
    shared.tid = shared.pid ? 0 : raw->origin.elder_pid;
    memset(shared.name, 0, sizeof(shared.name));
    struct table_entry *sibling =
        table_insert(&naming->processes, XXH3_64bits(&shared, sizeof(shared)));
    struct thread thread = sibling->number ? naming->profile->threads.items[sibling->number]
                                           : name_process(naming, raw);
    thread.tid = raw->labels.tid;
    thread.name = add_comm(naming, raw->labels.name);
    sibling->number = profile_add_thread(naming->profile, &thread);
    return table_insert(&naming->threads, hash)->number = sibling->number;
}

uint32_t name_sender(struct naming *naming, const struct sent_signal *signal) {
    if (!signal->pid)
        return name_no_thread(naming, SENDER_KERNEL);
    struct thread sender = {
        .pid = signal->pid,
        .tid = signal->pid,
        .comm = add_comm(naming, signal->comm),
        .uid = signal->uid,
        .user = add_user(naming, signal->uid),
        .ppid = signal->ppid,
        .parent = add_comm(naming, signal->parent_comm),
    };
    return profile_add_thread(naming->profile, &sender);
}
