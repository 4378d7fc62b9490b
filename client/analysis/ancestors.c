#include "client/analysis/ancestors.h"

#include "base/table.h"

#define GENERATIONS_MAX 64
#define IS_LASTING UINT64_MAX

/* Pids are used again, but seldom by a child of the same parent. */
static uint64_t process_key(const struct thread *thread) {
    return (uint64_t)thread->ppid << 32 | thread->pid;
}

/* The daemon knows a process to be brief only from the window in which it ends. Before, it has no
 * ancestor, and is taken for the ancestor of its own children. */
uint32_t *ancestors_find(const struct profile *profile) {
    uint32_t *ancestors = xcalloc(profile->threads.count, sizeof(*ancestors));
    AUTO_TABLE by_process = {0};
    VECTOR_FOREACH(thread, &profile->threads)
        if (thread->ancestor && thread->pid)
            table_insert(&by_process, process_key(thread))->number = thread->ancestor;
    AUTO_TABLE by_pid = {0};
    for (size_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.items[i];
        ancestors[i] = thread->ancestor ?: table_number(&by_process, process_key(thread));
        if (!by_process.count)
            continue;
        struct table_entry *entry = table_insert(&by_pid, thread->pid);
        entry->number = MAX(entry->number, ancestors[i] ?: IS_LASTING);
    }
    for (size_t i = 0; i < profile->threads.count; i++)
        for (int generation = 0; ancestors[i] && generation < GENERATIONS_MAX; generation++) {
            uint64_t further = table_number(&by_pid, ancestors[i]);
            if (!further || further == IS_LASTING)
                break;
            ancestors[i] = further;
        }
    return ancestors;
}
