#include "record/threads.h"

/* A sweep passes over a thread that is exiting, whose last totals are still to come. */
#define MISSED_SWEEPS_MAX 3

struct known_thread {
    struct thread_totals totals;
    uint64_t hash; /* also where it has only been identified */
    uint64_t sweep;
    uint64_t pid_namespace; /* 0 for the host's */
    uint32_t namespace_tid;
};

static uint64_t namespace_key(uint64_t pid_namespace, uint32_t namespace_tid) {
    /* Kernel addresses differ in their low 42 bits, and a tid has 22. */
    return pid_namespace << 22 | namespace_tid;
}

static uint64_t growth(uint64_t before, uint64_t now) {
    return now > before ? now - before : 0;
}

/* The scheduler knows the run time exactly, but splits it into user and system time only by
 * sampling at ticks. */
static uint64_t system_part(uint64_t run_ns, const struct thread_totals *before,
                            const struct thread_totals *now) {
    uint64_t user = growth(before->user_ticked_ns, now->user_ticked_ns);
    uint64_t system = growth(before->system_ticked_ns, now->system_ticked_ns);
    if (user + system == 0) {
        user = now->user_ticked_ns;
        system = now->system_ticked_ns;
    }
    return system ? (uint64_t)((unsigned __int128)run_ns * system / (user + system)) : 0;
}

static void count_growth(struct raw_window *raw, const struct thread_totals *before,
                         const struct thread_totals *now) {
    uint64_t *values = raw_window_counters(raw, now->thread)->values;
    uint64_t run_ns = growth(before->run_ns, now->run_ns);
    uint64_t system_ns = system_part(run_ns, before, now);
    values[THREAD_USER_US] += run_ns - system_ns;
    values[THREAD_SYSTEM_US] += system_ns;
    values[THREAD_RUNNABLE_US] += growth(before->runnable_ns, now->runnable_ns);
    values[THREAD_BLOCKED_US] += growth(before->blocked_ns, now->blocked_ns);
    values[THREAD_VOLUNTARY_SWITCHES] +=
        growth(before->voluntary_switches, now->voluntary_switches);
    values[THREAD_INVOLUNTARY_SWITCHES] +=
        growth(before->involuntary_switches, now->involuntary_switches);
    values[THREAD_MIGRATIONS] += growth(before->migrations, now->migrations);
    values[THREAD_MINOR_FAULTS] += growth(before->minor_faults, now->minor_faults);
    values[THREAD_MAJOR_FAULTS] += growth(before->major_faults, now->major_faults);
}

/* A thread that has only been identified has no totals. */
static bool is_same_thread(const struct known_thread *known, const struct thread_totals *totals) {
    return known && known->totals.tid && known->totals.started == totals->started;
}

/* A thread first met counts from its birth if that was since `new_since_ns`. An older one was there
 * before the recording, or has been moved into its scope, and counts from now. */
static void count_totals(const struct known_thread *known, const struct thread_totals *totals,
                         int64_t new_since_ns, struct raw_window *raw) {
    static const struct thread_totals birth;
    raw_window_note_wait_level(raw, totals->wait_level);
    if (is_same_thread(known, totals))
        count_growth(raw, &known->totals, totals);
    else if (new_since_ns && (int64_t)totals->started >= new_since_ns)
        count_growth(raw, &birth, totals);
}

static void forget_namespace_tid(struct threads *threads, const struct known_thread *known) {
    if (known->pid_namespace)
        table_remove(&threads->by_namespace_tid,
                     namespace_key(known->pid_namespace, known->namespace_tid));
}

void threads_count_swept(const struct threads *threads, const struct sweep_row *row,
                         struct raw_window *raw) {
    const struct known_thread *known = table_pointer(&threads->by_tid, row->totals.tid);
    count_totals(known, &row->totals, threads->swept_ns, raw);
    int counter = row->kind == COUNT_BLOCKED ? THREAD_BLOCKED_US : THREAD_RUNNABLE_US;
    if (row->waited_ns)
        raw_window_counters(raw, row->totals.thread)->values[counter] += row->waited_ns;
    if (row->resident.all)
        raw_window_counters(raw, row->totals.thread)->resident = row->resident;
}

struct known_thread *threads_identify(struct threads *threads, const struct sweep_row *row) {
    uint32_t tid = row->totals.tid;
    struct table_entry *entry = table_insert(&threads->by_tid, tid);
    struct known_thread *known = entry->pointer = entry->pointer ?: NEW(struct known_thread);
    forget_namespace_tid(threads, known);
    known->sweep = threads->sweeps;
    known->hash = row->totals.thread;
    known->pid_namespace = row->pid_namespace;
    known->namespace_tid = row->namespace_tid;
    if (row->pid_namespace)
        table_insert(&threads->by_namespace_tid,
                     namespace_key(row->pid_namespace, row->namespace_tid))
            ->number = tid;
    return known;
}

void threads_note_swept(struct threads *threads, const struct sweep_row *row,
                        struct raw_window *raw) {
    threads_count_swept(threads, row, raw);
    threads_identify(threads, row)->totals = row->totals;
    if (sweep_row_has_claimed_sleep(row))
        VECTOR_PUSH(&threads->asleep,
                    (struct sleeping_thread){row->totals.thread, row->totals.tid, row->resident});
}

void threads_note_woken(struct threads *threads, uint32_t tid) {
    table_insert(&threads->woken, tid)->number = true;
}

void threads_count_asleep(const struct threads *threads, int64_t now_ns, struct raw_window *raw) {
    VECTOR_FOREACH(each, &threads->asleep) {
        if (table_find(&threads->woken, each->tid))
            continue;
        struct raw_counters *counters = raw_window_counters(raw, each->thread);
        counters->values[THREAD_BLOCKED_US] += now_ns - threads->swept_ns;
        counters->resident = each->resident;
    }
}

/* A row that the sweep took just before the exit may still come, and must find an entry. */
void threads_note_exit(struct threads *threads, const struct thread_totals *totals,
                       struct raw_window *raw) {
    struct known_thread *known = table_pointer(&threads->by_tid, totals->tid);
    /* It may have been exiting already at the last sweep, which then passed over it. */
    count_totals(known, totals, threads->swept_before_ns ?: threads->swept_ns, raw);
    if (!known && threads->sweeping)
        known = table_insert(&threads->by_tid, totals->tid)->pointer = NEW(struct known_thread);
    if (known) {
        known->totals = *totals;
        known->sweep = threads->sweeps;
        threads_note_woken(threads, totals->tid);
    }
}

bool threads_have_swept(const struct threads *threads, const struct thread_totals *totals) {
    return is_same_thread(table_pointer(&threads->by_tid, totals->tid), totals);
}

uint64_t threads_hash_of(const struct threads *threads, uint32_t tid) {
    const struct known_thread *known = table_pointer(&threads->by_tid, tid);
    return known ? known->hash : 0;
}

static bool keep_thread(struct table_entry *entry, void *context) {
    struct threads *threads = context;
    struct known_thread *known = entry->pointer;
    if (threads->sweeps - known->sweep < MISSED_SWEEPS_MAX)
        return true;
    forget_namespace_tid(threads, known);
    return false;
}

void threads_begin_sweep(struct threads *threads) {
    threads->sweeping = true;
    VECTOR_FREE(&threads->asleep);
    table_clear(&threads->woken);
}

void threads_end_sweep(struct threads *threads, int64_t began_ns) {
    table_retain(&threads->by_tid, keep_thread, threads, free);
    threads->sweeps++;
    threads->sweeping = false;
    threads->swept_before_ns = threads->swept_ns;
    threads->swept_ns = began_ns;
}

uint32_t threads_translate_tid(const struct threads *threads, uint32_t snapshoter_tid,
                               uint32_t namespace_tid) {
    const struct known_thread *snapshoter = table_pointer(&threads->by_tid, snapshoter_tid);
    if (!snapshoter)
        return 0;
    if (!snapshoter->pid_namespace)
        return namespace_tid;
    return table_number(&threads->by_namespace_tid,
                        namespace_key(snapshoter->pid_namespace, namespace_tid));
}

void threads_clear(struct threads *threads) {
    table_free_values(&threads->by_tid);
    table_clear(&threads->by_namespace_tid);
    VECTOR_FREE(&threads->asleep);
    table_clear(&threads->woken);
}
