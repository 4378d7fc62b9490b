#include "record/events.h"

#include <signal.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "base/units.h"

/* What a window keeps of each type of event: for one program, and in all. Many brief programs
 * report a result by their status, so few of those are kept. */
#define EVENTS_OF_PROGRAM_MAX 64
#define BRIEF_FAILURES_OF_PROGRAM_MAX 3
#define EVENTS_MAX 512
#define BRIEFS_MAX 10000
#define BURST_MIN 10
#define ANCESTORS_MAX 64
/* An exit is taken to answer a signal that asked for it, if it comes within this time. */
#define OBEYING_NS (90 * NS_PER_S)

/* What a window's `event_notes` has. */
enum note {
    NOTE_STARTED,    /* by process: its start has been dealt with */
    NOTE_ENDED,      /* likewise */
    NOTE_THREAD,     /* by pid: the hash of the thread of one that has ended */
    NOTE_STORM,      /* by ancestor: the number in `briefs` of the entry for those past the limit */
    NOTE_OF_PROGRAM, /* counts of events */
    NOTE_OF_TYPE,
};

static uint64_t note_key(enum note note, uint64_t one, uint64_t other) {
    return hash_mix(hash_mix(hash_mix(0, note), one), other);
}

/* Counts one more, and returns how many there were before. */
static uint64_t note_count(struct raw_window *raw, enum note note, uint64_t one, uint64_t other) {
    return table_insert(&raw->event_notes, note_key(note, one, other))->number++;
}

static bool has_room(struct raw_window *raw, const struct raw_thread *thread, uint64_t sort,
                     uint64_t of_program_max) {
    uint64_t program = XXH3_64bits(thread->labels.comm, strnlen(thread->labels.comm, COMM_BYTES));
    return note_count(raw, NOTE_OF_PROGRAM, program, sort) < of_program_max &&
           note_count(raw, NOTE_OF_TYPE, 0, sort) < EVENTS_MAX;
}

static void add_event(struct events *events, struct raw_window *raw,
                      const struct raw_thread *thread, const struct raw_event *event) {
    if (!has_room(raw, thread, event->type, EVENTS_OF_PROGRAM_MAX)) {
        raw->window.events_dropped++;
        return;
    }
    dictionary_note_counted(events->dictionary, event->thread);
    VECTOR_PUSH(&raw->events, *event);
}

static bool is_unannounced(const struct events *events, const struct raw_thread *thread) {
    return (int64_t)thread->origin.started + LASTING_NS > events->announced_ns;
}

static void add_start(struct events *events, struct raw_window *raw, uint64_t hash,
                      const struct raw_thread *thread) {
    int64_t started_ns = (int64_t)thread->origin.started;
    if (is_unannounced(events, thread) &&
        !note_count(raw, NOTE_STARTED, thread->labels.pid, started_ns))
        add_event(
            events, raw, thread,
            &(struct raw_event){PROCESS_STARTED, hash, started_ns, started_ns, .processes = 1});
}

/* Ends */

static struct raw_event event_of_end(const struct end_event *end, int64_t started_ns) {
    struct raw_event event = {PROCESS_EXITED, end->thread, started_ns, (int64_t)end->time,
                              .processes = 1};
    const struct sent_signal *signal = &end->signal;
    if (!WIFSIGNALED(end->status)) {
        event.status = WEXITSTATUS(end->status);
        event.has_sender =
            (signal->number == SIGTERM || signal->number == SIGINT || signal->number == SIGQUIT) &&
            end->time - signal->time < OBEYING_NS;
    } else {
        event.signal.number = WTERMSIG(end->status);
        event.has_sender = signal->number == event.signal.number;
        /* A process that is already dying when memory runs out is marked as a victim too. */
        bool is_oom = end->is_oom_victim && event.signal.number == SIGKILL &&
                      !(event.has_sender && signal->pid);
        event.type = is_oom ? PROCESS_OOM_KILLED : PROCESS_KILLED;
    }
    if (event.has_sender)
        event.signal = *signal;
    return event;
}

/* The writer in a pipeline is killed by SIGPIPE as a matter of course. */
static bool brief_end_is_kept(struct raw_window *raw, const struct raw_thread *thread,
                              const struct raw_event *event) {
    if (event->type != PROCESS_EXITED)
        return event->signal.number != SIGPIPE;
    return event->status && has_room(raw, thread, PROCESS_EVENT_END, BRIEF_FAILURES_OF_PROGRAM_MAX);
}

static void push_brief(struct raw_window *raw, uint32_t pid, struct brief_process brief,
                       uint64_t count) {
    brief.count = count;
    VECTOR_PUSH(&raw->briefs, brief);
    table_insert(&raw->brief_numbers, pid)->number = raw->briefs.count;
}

static void add_brief(struct events *events, struct raw_window *raw,
                      const struct raw_thread *thread, const struct raw_event *end) {
    struct brief_process brief = {
        end->thread, end->start_ns, end->end_ns, thread->origin.ppid, thread->origin.elder_pid, 0};
    if (raw->briefs.count < BRIEFS_MAX) {
        push_brief(raw, thread->labels.pid, brief, 1);
        table_insert(&events->dying, thread->labels.tid)->number = thread->labels.pid;
        return;
    }
    brief.ppid = brief.ancestor;
    struct brief_process *storm = VECTOR_FOR_KEY(&raw->briefs, &raw->event_notes,
                                                 note_key(NOTE_STORM, brief.ancestor, 0), brief);
    storm->count++;
    storm->ended_ns = brief.ended_ns;
}

void events_note_end(struct events *events, const struct end_event *end, struct raw_window *raw) {
    const struct raw_thread *thread = dictionary_thread(events->dictionary, end->thread);
    if (!thread)
        return;
    struct raw_event event = event_of_end(end, (int64_t)thread->origin.started);
    bool is_brief = event.end_ns - event.start_ns < LASTING_NS;
    /* Threads that exit together can each find that none is left. */
    if ((!is_brief || raw->briefs.count < BRIEFS_MAX) &&
        note_count(raw, NOTE_ENDED, thread->labels.pid, event.start_ns))
        return;
    if (is_brief)
        add_brief(events, raw, thread, &event);
    else
        table_insert(&raw->event_notes, note_key(NOTE_THREAD, thread->labels.pid, 0))->number =
            end->thread;
    if (is_brief && !brief_end_is_kept(raw, thread, &event))
        return;
    add_start(events, raw, end->thread, thread);
    add_event(events, raw, thread, &event);
}

void events_note_death(struct events *events, uint32_t tid) {
    table_remove(&events->dying, tid);
}

void events_begin_window(struct events *events, const struct raw_window *before,
                         struct raw_window *raw) {
    TABLE_FOREACH(entry, &events->dying) {
        size_t number = table_number(&before->brief_numbers, entry->number);
        push_brief(raw, entry->number, *VECTOR_AT(&before->briefs, number - 1), 0);
    }
    table_clear(&events->dying);
}

/* Starts */

static bool has_ended(const struct raw_window *raw, const struct raw_thread *thread) {
    return table_find(&raw->event_notes,
                      note_key(NOTE_ENDED, thread->labels.pid, thread->origin.started));
}

void events_note_living(struct events *events, const struct sweep_row *row, bool is_whole_sweep,
                        struct raw_window *raw) {
    int64_t lasting_ns = (int64_t)row->totals.started + LASTING_NS;
    if (row->pid != row->totals.tid || lasting_ns <= events->announced_ns)
        return;
    const struct raw_thread *thread = dictionary_thread(events->dictionary, row->totals.thread);
    if (!thread || thread->labels.is_kernel || has_ended(raw, thread))
        return;
    if (lasting_ns <= raw->end_monotonic_ns)
        add_start(events, raw, row->totals.thread, thread);
    else if (is_whole_sweep)
        VECTOR_PUSH(&events->young, row->totals.thread);
}

void events_begin_sweep(struct events *events) {
    VECTOR_FREE(&events->young);
}

void events_end_sweep(struct events *events, int64_t began_ns) {
    events->announced_ns = MAX(events->announced_ns, began_ns);
}

/* A query's sweep leaves out the threads that have slept since the last whole one. */
static void add_young_starts(struct events *events, struct raw_window *raw) {
    VECTOR_FOREACH(hash, &events->young) {
        const struct raw_thread *thread = dictionary_thread(events->dictionary, *hash);
        if (thread && (int64_t)thread->origin.started + LASTING_NS <= raw->end_monotonic_ns &&
            !has_ended(raw, thread))
            add_start(events, raw, *hash, thread);
    }
}

/* Bursts */

/* A parent that had not lasted when the kernel looked may have done so since. */
static uint32_t ancestor_of(const struct raw_window *raw, const struct brief_process *brief) {
    for (int i = 0; i < ANCESTORS_MAX; i++) {
        size_t number = table_number(&raw->brief_numbers, brief->ppid);
        const struct brief_process *parent = number ? VECTOR_AT(&raw->briefs, number - 1) : NULL;
        if (!parent || parent->started_ns > brief->started_ns ||
            parent->ended_ns < brief->started_ns)
            return brief->ppid;
        brief = parent;
    }
    return brief->ancestor;
}

/* One that is outside the recording gets the labels of its brief descendant. */
static uint64_t thread_of_ancestor(struct events *events, const struct raw_window *raw,
                                   const struct brief_process *brief) {
    uint64_t hash = table_number(&raw->event_notes, note_key(NOTE_THREAD, brief->ancestor, 0))
                        ?: threads_hash_of(events->threads, brief->ancestor);
    const struct raw_thread *child = dictionary_thread(events->dictionary, brief->thread);
    if (hash || !child)
        return hash;
    struct thread_labels labels = {.process = brief->ancestor,
                                   .cgroup_id = child->labels.cgroup_id,
                                   .pid = brief->ancestor,
                                   .tid = brief->ancestor,
                                   .uid = child->labels.uid};
    if (brief->ppid == brief->ancestor)
        memcpy(labels.comm, child->origin.parent_comm, COMM_BYTES);
    return dictionary_add_labels(events->dictionary, &labels, &(struct process_origin){0},
                                 child->cgroup);
}

struct burst {
    const struct brief_process *nearest; /* a child of the ancestor, if there is one */
    struct raw_event event;
};

static void add_bursts(struct events *events, struct raw_window *raw) {
    AUTO_VECTOR VECTOR(struct burst) bursts = {0};
    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(brief, &raw->briefs) {
        if (!brief->count)
            continue;
        brief->ancestor = ancestor_of(raw, brief);
        struct burst fresh = {brief, {PROCESS_BURST, .start_ns = brief->started_ns}};
        struct burst *burst = VECTOR_FOR_KEY(&bursts, &positions, brief->ancestor, fresh);
        if (burst->nearest->ppid != brief->ancestor)
            burst->nearest = brief;
        burst->event.start_ns = MIN(burst->event.start_ns, brief->started_ns);
        burst->event.end_ns = MAX(burst->event.end_ns, brief->ended_ns);
        burst->event.processes += brief->count;
    }
    VECTOR_FOREACH(burst, &bursts) {
        if (burst->event.processes < BURST_MIN)
            continue;
        burst->event.thread = thread_of_ancestor(events, raw, burst->nearest);
        const struct raw_thread *thread =
            dictionary_thread(events->dictionary, burst->event.thread);
        if (thread)
            add_event(events, raw, thread, &burst->event);
    }
}

void events_end_window(struct events *events, struct raw_window *raw) {
    add_young_starts(events, raw);
    add_bursts(events, raw);
    if (raw->events.count)
        raw->window.recorded_parts |= PART_EVENTS;
    else
        raw->window.parts &= ~PART_EVENTS;
}

void events_clear(struct events *events) {
    table_clear(&events->dying);
    VECTOR_FREE(&events->young);
}
