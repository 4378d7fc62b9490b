#include "private/processes.h"

#define POLL_NS NS_PER_MS
/* A file that takes longer to index is done without. */
#define WAIT_NS (10 * NS_PER_S)

struct known_process {
    struct task_handle task;
    bool is_late; /* it began during the recording, and has not been held */
};

static struct known_process *process_of(struct processes *processes, pid_t pid) {
    struct table_entry *entry = table_insert(&processes->known, pid);
    return entry->pointer = entry->pointer ?: NEW(struct known_process);
}

static void probe(struct processes *processes, pid_t pid) {
    if (processes->is_probing)
        uprobes_update(processes->uprobes, pid);
}

static void process_set_late(struct processes *processes, struct known_process *process,
                             bool is_late) {
    processes->probed_late += is_late - process->is_late;
    process->is_late = is_late;
}

/* All the files of a host would take long, and most never run. */
void processes_note_found(struct processes *processes, pid_t pid, const struct task_handle *task) {
    if (table_find(&processes->known, pid))
        return;
    process_of(processes, pid)->task = *task;
    if (!processes->of_host)
        capture_scan_files(processes->capture, task);
    probe(processes, pid);
}

void processes_note_code(struct processes *processes, const struct new_code_event *event) {
    bool is_new = !table_find(&processes->known, event->pid);
    struct known_process *process = process_of(processes, (pid_t)event->pid);
    process->task = event->task;
    if (event->has_new_leader && processes->is_probing)
        uprobes_forget(processes->uprobes, (pid_t)event->pid);
    if ((is_new || event->has_new_leader) && processes->is_probing && !processes->of_host)
        process_set_late(processes, process, true);
    probe(processes, (pid_t)event->pid);
}

void processes_note_end(struct processes *processes, pid_t pid) {
    free(table_pointer(&processes->known, pid));
    table_remove(&processes->known, pid);
    if (processes->is_probing)
        uprobes_forget(processes->uprobes, pid);
}

/* Those that already run are probed last, so that they are not slowed while nothing is recorded. */
static void begin_probing(struct processes *processes) {
    processes->is_probing = processes->uprobes;
    TABLE_FOREACH(entry, &processes->known) {
        probe(processes, (pid_t)entry->key);
    }
}

static void on_timer(void *context) {
    struct processes *processes = context;
    bool awaits_files = recorder_awaits_files(processes->recorder);
    while (processes->waiters.count) {
        struct waiter first = *processes->waiters.items;
        bool is_overdue = clock_ns(CLOCK_MONOTONIC) > first.deadline_ns;
        if (awaits_files && !is_overdue)
            break;
        if (!first.pid && !processes->is_probing)
            begin_probing(processes);
        if (processes->uprobes && uprobes_busy(processes->uprobes) &&
            clock_ns(CLOCK_MONOTONIC) < first.deadline_ns + WAIT_NS)
            break;
        VECTOR_REMOVE(&processes->waiters, 0, 1);
        processes->ready(processes->context, first.pid);
    }
    timer_arm(&processes->timer,
              processes->waiters.count ? clock_ns(CLOCK_MONOTONIC) + POLL_NS : TIMER_NEVER);
}

void processes_await(struct processes *processes, pid_t pid) {
    recorder_awaits_files(processes->recorder); /* for the event that tells of its new code */
    struct known_process *process = table_pointer(&processes->known, pid);
    if (process) {
        process_set_late(processes, process, false);
        capture_scan_files(processes->capture, &process->task);
    }
    if (pid)
        probe(processes, pid); /* that event may have been lost */
    VECTOR_PUSH(&processes->waiters, (struct waiter){pid, clock_ns(CLOCK_MONOTONIC) + WAIT_NS});
    timer_arm(&processes->timer, 0);
}

void processes_stop(struct processes *processes) {
    if (processes->is_probing)
        uprobes_detach(processes->uprobes);
    processes->is_probing = false;
    processes->waiters.count = 0;
}

int processes_start(struct processes *processes, sd_event *event) {
    return timer_add(&processes->timer, event, TIMER_EXACT_NS, SD_EVENT_PRIORITY_NORMAL, on_timer,
                     processes);
}

void processes_clear(struct processes *processes) {
    timer_remove(&processes->timer);
    table_free_values(&processes->known);
    VECTOR_FREE(&processes->waiters);
}
