#include "record/goroutines.h"

#include <xxhash.h>

#include "base/backoff.h"
#include "processes/goroutine_child.h"
#include "processes/goroutine_slots.h"
#include "profile/times.h"

/* Rounds are a second apart and a random part of this more, so that no ticker stays in step. */
#define JITTER_NS (NS_PER_S / 5)
/* A reading is followed by a pause of so many times its CPU time, and so is a round. That holds a
 * process to 0.25% of a CPU, and the host to 1%. */
#define PROCESS_PAUSE_FACTOR 400
#define ROUND_PAUSE_FACTOR 100
/* A process that ends sooner is not worth a child. */
#define FIRST_READING_NS LASTING_NS
#define BACKOFF_FIRST_NS (2 * NS_PER_S)
#define BACKOFF_MAX_NS (128 * BACKOFF_FIRST_NS)

#define PROCESSES_MAX 1024
#define REMEMBERED_SLOTS_MAX (1U << 18) /* of a process; the host has four times as many */
/* In a larger window, the time until its end is not recorded. */
#define WINDOW_RECORDS_MAX 100000

struct followed {
    struct go_process process;
    uint64_t hash; /* thread_labels.process */
    uint32_t file_id;
    uint64_t thread; /* the hash of the thread that stands for its goroutines, or 0 */
    struct goroutine_slots slots;
    VECTOR(struct raw_goroutines) parked; /* as last read; only their places and numbers */

    int64_t used_ns;     /* its CPU time when it was last read */
    int64_t seen_ns;     /* when `parked` was last known to be true */
    int64_t credited_ns; /* up to when that has been added to windows */
    struct backoff next; /* the earliest time for its next reading */
};

struct goroutines {
    struct goroutines_options options;
    struct table by_hash;
    VECTOR(uint64_t) round; /* the hashes of those that are yet to be read; the last is being */
    int64_t round_began_ns, round_cost_ns;
    size_t remembered_slots;
    struct goroutine_child child;
    struct timer timer;
    struct goroutines_status status;
};

/* Windows */

static void credit(struct goroutines *goroutines, struct followed *followed, struct raw_window *raw,
                   int64_t since_ns, int64_t now_ns) {
    if (since_ns >= now_ns)
        return;
    VECTOR_FOREACH(parked, &followed->parked) {
        struct raw_goroutines record = *parked;
        record.start_ns = since_ns;
        record.end_ns = now_ns;
        record.parked_ns = followed->seen_ns - parked->start_ns;
        if (raw->goroutines.count < WINDOW_RECORDS_MAX)
            VECTOR_PUSH(&raw->goroutines, record);
    }
    if (raw == *goroutines->options.open)
        followed->credited_ns = now_ns;
}

static void credit_until(struct goroutines *goroutines, struct followed *followed, int64_t now_ns) {
    credit(goroutines, followed, *goroutines->options.open, followed->credited_ns, now_ns);
}

void goroutines_credit(struct goroutines *goroutines, struct raw_window *raw, int64_t since_ns,
                       int64_t now_ns) {
    TABLE_FOREACH(entry, &goroutines->by_hash) {
        struct followed *followed = entry->pointer;
        credit(goroutines, followed, raw, since_ns ?: followed->credited_ns, now_ns);
    }
    if (raw->goroutines.count)
        raw->window.recorded_parts |= 1U << KIND_GOROUTINES;
    else
        raw->window.parts &= ~(1U << KIND_GOROUTINES);
}

/* Readings */

static uint64_t add_stack(struct dictionary *dictionary, uint32_t file_id,
                          const struct goroutine *goroutine) {
    struct stack_event event;
    /* Every stack ends in gopark(), which says nothing. */
    event.depth = goroutine->depth - 1;
    event.end = goroutine->end;
    event.process = 0;
    for (size_t i = 0; i < event.depth; i++) {
        uint32_t offset = goroutine->frames[i + 1];
        event.frames[i] = offset ? (uint64_t)file_id << FRAME_OFFSET_BITS | offset : 0;
    }
    event.hash = hash_finish(XXH3_64bits_withSeed(event.frames, 8ULL * event.depth, event.end));
    dictionary_add_stack(dictionary, &event);
    return event.hash;
}

static uint64_t add_target(struct dictionary *dictionary, const struct descriptor_target *found) {
    if (!found->target.kind)
        return 0;
    struct target_event event = {.target = found->target};
    event.hash = TARGET_HASH(XXH3_64bits(&event.target, sizeof(event.target))) ?: 1;
    dictionary_add_target(dictionary, &event, "");
    return event.hash | found->flags;
}

static void take_reading(struct goroutines *goroutines, struct followed *followed,
                         const struct goroutine_reading *reading, int64_t now_ns) {
    struct goroutine_estimate estimates[GOROUTINES_READ_MAX];
    size_t had = followed->slots.remembered.count;
    size_t room =
        MIN(REMEMBERED_SLOTS_MAX - had, 4ULL * REMEMBERED_SLOTS_MAX - goroutines->remembered_slots);
    goroutine_slots_update(&followed->slots, reading, now_ns, room, estimates);
    goroutines->remembered_slots += followed->slots.remembered.count - had;

    struct dictionary *dictionary = goroutines->options.dictionary;
    AUTO_TABLE positions = {0};
    for (size_t i = 0; i < reading->count; i++) {
        const struct goroutine *goroutine = &reading->goroutines[i];
        if (goroutine->state != GOROUTINE_PARKED)
            continue;
        struct raw_goroutines place = {
            .stacks = {followed->thread, add_stack(dictionary, followed->file_id, goroutine)},
            .target = add_target(dictionary, &goroutine->target),
            .start_ns = now_ns,
        };
        uint64_t key = hash_mix(place.stacks.user_stack + place.target,
                                parked_seconds(now_ns - estimates[i].since_ns));
        struct raw_goroutines *parked = VECTOR_FOR_KEY(&followed->parked, &positions, key, place);
        parked->count += estimates[i].goroutines;
        parked->start_ns = MIN(parked->start_ns, estimates[i].since_ns);
    }
    VECTOR_FOREACH(parked, &followed->parked)
        goroutines->options.charge(goroutines->options.context, &parked->stacks);
}

static void read_next(struct goroutines *goroutines) {
    for (; goroutines->round.count; goroutines->round.count--) {
        struct followed *followed = table_pointer(
            &goroutines->by_hash, goroutines->round.items[goroutines->round.count - 1]);
        struct goroutine_reading *reading = goroutine_child_prepare(&goroutines->child);
        if (reading) {
            reading->process = followed->process;
            goroutine_slots_choose(&followed->slots, reading);
            goroutine_child_start(&goroutines->child);
            return;
        }
        credit_until(goroutines, followed, clock_ns(CLOCK_MONOTONIC));
        followed->parked.count = followed->used_ns = 0;
    }
    int64_t pause_ns = MAX(NS_PER_S, goroutines->round_cost_ns * ROUND_PAUSE_FACTOR);
    goroutines->status.cost_ns += goroutines->round_cost_ns;
    if (goroutines->by_hash.count)
        timer_arm(&goroutines->timer, goroutines->round_began_ns + pause_ns + random() % JITTER_NS);
}

static void on_read(void *context, const struct goroutine_reading *reading, int64_t cost_ns) {
    struct goroutines *goroutines = context;
    struct followed *followed =
        table_pointer(&goroutines->by_hash, goroutines->round.items[--goroutines->round.count]);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    credit_until(goroutines, followed, now_ns);
    followed->parked.count = 0;
    followed->credited_ns = followed->seen_ns = now_ns;
    goroutines->status.readings++;
    if (reading && !reading->error) {
        take_reading(goroutines, followed, reading, now_ns);
        cost_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
        followed->next = (struct backoff){.until_ns = goroutines->round_began_ns +
                                                      cost_ns * PROCESS_PAUSE_FACTOR};
    } else {
        followed->used_ns = 0;
        goroutines->status.failed_readings++;
        backoff_fail(&followed->next, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
    }
    goroutines->round_cost_ns += cost_ns;
    read_next(goroutines);
}

/* Processes */

static void take_labels(struct goroutines *goroutines, struct followed *followed,
                        const struct raw_thread *thread) {
    struct thread_labels labels = thread->labels;
    labels.tid = 0;
    strncpy(labels.name, GOROUTINES_THREAD, sizeof(labels.name));
    followed->thread = dictionary_add_labels(goroutines->options.dictionary, &labels,
                                             &thread->origin, thread->cgroup);
}

/* Until a sweep finds the process, any of its threads will do. */
static bool find_labels(struct goroutines *goroutines, struct followed *followed) {
    struct dictionary *dictionary = goroutines->options.dictionary;
    if (dictionary_thread(dictionary, followed->thread))
        return true;
    TABLE_FOREACH(entry, &dictionary->threads) {
        const struct raw_thread *thread = entry->pointer;
        if (thread->labels.process == followed->hash) {
            take_labels(goroutines, followed, thread);
            return true;
        }
    }
    return false;
}

/* 0 if it is not known. */
static int64_t process_cpu_time_ns(pid_t pid) {
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
        return 0;
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

static void followed_free(void *pointer) {
    struct followed *followed = pointer;
    goroutine_slots_clear(&followed->slots);
    VECTOR_FREE(&followed->parked);
    free(followed);
}

/* One that has ended, has called exec or has left the scope is forgotten. */
static bool keep_followed(struct table_entry *entry, void *context) {
    struct goroutines *goroutines = context;
    struct followed *followed = entry->pointer;
    if (capture_process_is_recorded(goroutines->options.capture, &followed->process.task,
                                    followed->hash))
        return true;
    goroutines->remembered_slots -= followed->slots.remembered.count;
    return false;
}

static void begin_round(void *context) {
    struct goroutines *goroutines = context;
    int64_t now_ns = goroutines->round_began_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    table_retain(&goroutines->by_hash, keep_followed, goroutines, followed_free);
    TABLE_FOREACH(entry, &goroutines->by_hash) {
        struct followed *followed = entry->pointer;
        if (now_ns < followed->next.until_ns || !find_labels(goroutines, followed))
            continue;
        int64_t used_ns = process_cpu_time_ns((pid_t)followed->process.task.tid);
        if (used_ns != followed->used_ns) {
            followed->used_ns = used_ns;
            VECTOR_PUSH(&goroutines->round, followed->hash);
        } else {
            /* If no thread has run, no goroutine has moved. */
            credit_until(goroutines, followed, now_ns);
            followed->seen_ns = now_ns;
        }
    }
    goroutines->round_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    read_next(goroutines);
}

void goroutines_add_process(struct goroutines *goroutines, const struct process_event *event,
                            const struct runtime_build *build) {
    if (build->runtime != &golang_runtime || *build->report.problem ||
        goroutines->by_hash.count == PROCESSES_MAX ||
        table_find(&goroutines->by_hash, event->process))
        return;
    struct followed *followed = table_insert(&goroutines->by_hash, event->process)->pointer =
        NEW(struct followed);
    *followed = (struct followed){
        .process = {{event->leader, event->pid}, event->base},
        .hash = event->process,
        .file_id = event->file_id,
        .next.until_ns = (int64_t)event->started + FIRST_READING_NS,
    };
    memcpy(&followed->process.layout, build->report.entry.layout, sizeof(struct golang_layout));
    if (!goroutines->round.count && !timer_is_armed(&goroutines->timer))
        timer_arm(&goroutines->timer, followed->next.until_ns);
}

void goroutines_note_swept(struct goroutines *goroutines, const struct sweep_row *swept) {
    const struct raw_thread *thread =
        goroutines->by_hash.count && swept->pid == swept->totals.tid
            ? dictionary_thread(goroutines->options.dictionary, swept->totals.thread)
            : NULL;
    struct followed *followed =
        thread ? table_pointer(&goroutines->by_hash, thread->labels.process) : NULL;
    if (followed)
        take_labels(goroutines, followed, thread);
}

int goroutines_new(sd_event *event, const struct goroutines_options *options,
                   struct goroutines **ret) {
    struct goroutines *goroutines = NEW(struct goroutines);
    goroutines->options = *options;
    goroutines->child =
        (struct goroutine_child){event, options->capture, on_read, .context = goroutines};
    int error = goroutine_child_init(&goroutines->child);
    if (error >= 0)
        error = timer_add(&goroutines->timer, event, NS_PER_MS, SD_EVENT_PRIORITY_NORMAL,
                          begin_round, goroutines);
    if (error < 0)
        goroutines_free(goroutines);
    else
        *ret = goroutines;
    return error;
}

void goroutines_free(struct goroutines *goroutines) {
    if (!goroutines)
        return;
    goroutine_child_clear(&goroutines->child);
    timer_remove(&goroutines->timer);
    TABLE_FOREACH(entry, &goroutines->by_hash)
        followed_free(entry->pointer);
    table_clear(&goroutines->by_hash);
    VECTOR_FREE(&goroutines->round);
    free(goroutines);
}

struct goroutines_status goroutines_status(const struct goroutines *goroutines) {
    struct goroutines_status status = goroutines->status;
    status.processes = goroutines->by_hash.count;
    return status;
}
