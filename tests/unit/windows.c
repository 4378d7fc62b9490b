#include "tests/unit/windows.h"

#include "profile/processor.h"

#include <ftw.h>
#include <string.h>
#include <xxhash.h>

static const char *const comms[] = {"app", "app.1", "app 2",    "app_2",
                                    "db",  "a;b\n", "\xff\xfe", ""};
static const char *const functions[] = {"main", "f",   "f.cold", "f 1", "f_1",  "g",
                                        "é",    "[T;", "\x1b[m", "",    "g_[k]"};

#define PICK(random, array) (array)[random_below(random, LENGTH(array))]

static uint32_t random_thread(struct profile *profile, uint64_t *random) {
    uint32_t process = random_below(random, LENGTH(comms)), own = random_below(random, 4);
    const char *label = own == 3 ? "moved" : comms[process];
    struct thread thread = {.pid = 100 * process, .tid = 100 * process + own, .uid = process % 3};
    thread.comm = profile_add_string(profile, comms[process]);
    thread.name = profile_add_string(profile, functions[own]);
    uint32_t *labels[] = {&thread.user,      &thread.cgroup, &thread.unit,
                          &thread.container, &thread.script, &thread.hint};
    for (size_t i = 0; i < LENGTH(labels); i++) {
        AUTO_FREE char *text = xasprintf("%zu-%s", i, label);
        *labels[i] =
            process % 2 && labels[i] != &thread.hint ? profile_add_string(profile, text) : 0;
    }
    return profile_add_thread(profile, &thread);
}

static uint32_t random_stack(struct profile *profile, uint64_t *random) {
    uint32_t stack = 0;
    for (uint32_t depth = random_below(random, 5); depth--;) {
        struct frame frame = {.name = profile_add_string(profile, PICK(random, functions))};
        if (random_below(random, 3) == 0) {
            struct module module = {
                profile_add_string(profile, "/lib/a.so"),
                profile_add_string(profile, random_below(random, 2) ? "ab" : "")};
            frame.module = profile_add_module(profile, &module);
            frame.address = random_below(random, 3) * UINT64_C(0x7fffffffffffffff);
            frame.file = random_below(random, 2) ? profile_add_string(profile, "a.py") : 0;
            frame.line = random_below(random, 3);
            frame.kind = random_below(random, FRAME_MARKER + 1);
            frame.nameless = random_below(random, 2);
        }
        stack = profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
    }
    return stack;
}

static struct sample random_sample(struct profile *window, uint64_t *random) {
    struct sample sample = {.kind = random_below(random, KIND_FAULTS + 1)};
    sample.thread = random_thread(window, random);
    sample.stack = random_stack(window, random);
    sample.count = random_below(random, 4);
    sample.total =
        random_below(random, 2) ? 10101 * sample.count + 1 : 1 + (random_next(random) >> 24);
    if (sample.kind == KIND_OFFCPU) {
        sample.reason = 1 + random_below(random, REASON_COUNT - 1);
        struct label_set labels = {.syscall_number = random_below(random, 3) * 200 - 1};
        labels.syscall =
            profile_add_string(window, syscall_name(PROCESSOR_OWN, (int)labels.syscall_number));
        labels.state = (uint8_t) "RSD"[random_below(random, 3)];
        sample.unfinished = random_below(random, 2);
        sample.longest_us = random_below(random, 2) ? sample.total : 1 + random_below(random, 9);
        sample.longest_start_ns = FIRST_WINDOW_NS + random_below(random, 99999) * NS_PER_MS;
        labels.owner_tid = random_below(random, 2);
        sample.labels = profile_add_labels(window, &labels);
        sample.waker = random_below(random, 2) ? random_thread(window, random) : 0;
        sample.waker_stack = random_stack(window, random);
    }
    return sample;
}

/* Weights are those of the daemon: a period, some faults, or a wait's length or threshold. A wait
 * may have begun before its window. */
static void time_record(struct sample *record, int64_t start_ns, uint64_t *random) {
    record->timed = true;
    record->count = 1;
    record->total = record->kind == KIND_CPU ? 10140 : 64 << random_below(random, 3);
    record->longest_start_ns = start_ns + random_below(random, 1000) * NS_PER_MS;
    if (!record->reason)
        return;
    record->longest_us = 100 + random_below(random, random_below(random, 2) ? 9000 : 900000);
    record->longest_start_ns -= (int64_t)record->longest_us / 1000 * NS_PER_MS;
    record->total = record->unfinished ? record->longest_us / 2 : MAX(record->longest_us, 10000);
    record->records = !record->unfinished;
    record->count = record->unfinished ? 0 : record->total / record->longest_us;
}

/* Some records of one sample. In a window with stalls, a few have a copy there. */
static void add_records(struct profile *window, struct sample sample, uint64_t *random) {
    const struct window *own = &window->windows.items[0];
    for (uint32_t left = 1 + random_below(random, 4); left--;) {
        time_record(&sample, own->start_ns, random);
        profile_add_sample(window, &sample);
        if (!(own->recorded_parts & PART_STALLS) || sample.kind == KIND_FAULTS || left % 2)
            continue;
        struct sample copy = sample;
        struct label_set labels = *sample_labels(window, &sample);
        labels.role = random_below(random, ROLE_RIVAL + 1);
        copy.labels = profile_add_labels(window, &labels);
        copy.kind = PART_OF_STALLS;
        profile_add_sample(window, &copy);
    }
}

static struct profile *make_window(uint64_t run_id, uint64_t sequence, int64_t start_ns,
                                   bool timed) {
    unsigned parts = timed ? timed_window_parts(sequence) : PARTS_REGULAR;
    uint64_t random = random_next(&(uint64_t){sequence});
    struct profile *window = profile_new();
    struct span span = {start_ns, start_ns + NS_PER_S};
    profile_add_span(window, &span);
    VECTOR_PUSH(&window->windows, (struct window){.run_id = run_id,
                                                  .sequence = sequence,
                                                  .start_ns = span.start_ns,
                                                  .end_ns = span.end_ns,
                                                  .recorded_parts = parts,
                                                  .has_times = timed,
                                                  .threshold_us = sequence,
                                                  .host = {[HOST_SWITCHES] = sequence}});
    /* A few are empty, and a few need several shards. */
    uint32_t size = random_below(&random, 32);
    for (uint32_t i = size == 31 ? 2000 : size; i--;) {
        struct sample sample = random_sample(window, &random);
        if (timed)
            add_records(window, sample, &random);
        else
            profile_add_sample(window, &sample);
    }
    for (uint32_t i = size / 4; i--;) {
        struct thread_counters counters = {.thread = random_thread(window, &random)};
        for (size_t value = 0; value < THREAD_COUNTER_COUNT; value++)
            counters.values[value] = random_below(&random, 1000);
        uint32_t anonymous = 1 + counters.values[0];
        struct resident resident = {window->windows.items[0].end_ns, 2 * anonymous, anonymous};
        counters.resident = (struct resident_range){resident, resident};
        profile_add_counters(window, &counters);
    }
    return window;
}

struct profile *random_window(uint64_t run_id, uint64_t sequence, int64_t start_ns) {
    return make_window(run_id, sequence, start_ns, false);
}

struct profile *timed_window(uint64_t run_id, uint64_t sequence) {
    return make_window(run_id, sequence, FIRST_WINDOW_NS + (int64_t)sequence * NS_PER_S, true);
}

struct question random_question(uint64_t *random) {
    struct question question = {.selection = SELECTION_ALL};
    struct selection *selection = &question.selection;
    selection->parts = 1 + random_below(random, PARTS_REGULAR);
    selection->detail = random_below(random, DETAIL_ALL + 1);
    selection->no_idle = random_below(random, 4) == 0;
    if (random_below(random, 4) == 0)
        selection_add(selection, LABEL_COMM, question.comm = "app");
    if (random_below(random, 4) == 0) {
        question.tid = 101;
        selection_add(selection, LABEL_TID, "101");
    }
    if (random_below(random, 4) == 0) {
        question.frame = "main";
        selection_add_regex(selection, false, "^main$");
    }
    return question;
}

void ledger_clear(struct ledger *ledger) {
    table_clear(&ledger->sums);
    table_clear(&ledger->longest);
}

static uint64_t with_number(uint64_t hash, uint64_t number) {
    return XXH3_64bits_withSeed(&number, sizeof(number), hash);
}

static uint64_t with_string(uint64_t hash, const struct profile *profile, uint32_t string) {
    const char *text = profile_string(profile, string);
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

static uint64_t with_thread(uint64_t hash, const struct profile *profile, uint32_t index,
                            unsigned detail) {
    const struct thread *thread = &profile->threads.items[index];
    bool own = detail & DETAIL_THREADS, service = own || detail & DETAIL_SERVICES;
    const uint32_t labels[] = {thread->user, thread->cgroup, thread->unit, thread->container,
                               thread->script};
    for (size_t i = 0; i < LENGTH(labels); i++)
        hash = with_string(hash, profile, service ? labels[i] : 0);
    hash = with_string(with_string(hash, profile, thread->comm), profile, own ? thread->name : 0);
    hash = with_number(hash, service ? thread->uid : 0);
    return with_number(hash, own ? (uint64_t)thread->pid << 32 | thread->tid : 0);
}

static uint64_t with_stack(uint64_t hash, const struct profile *profile, uint32_t stack,
                           unsigned detail) {
    for (; stack && detail & DETAIL_STACKS; stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[stack].frame];
        const struct module *module = &profile->modules.items[frame->module];
        const uint32_t strings[] = {frame->name, frame->file, module->path, module->build_id};
        for (size_t i = 0; i < LENGTH(strings); i++)
            hash = with_string(hash, profile, strings[i]);
        hash = with_number(hash, frame->kind << 1 | frame->nameless);
        hash = with_number(hash, detail & DETAIL_ADDRESSES ? frame->address : 0);
        hash = with_number(hash, detail & DETAIL_ADDRESSES ? frame->line : 0);
    }
    return hash;
}

static bool keeps_thread(const struct question *question, const struct profile *profile,
                         uint32_t index) {
    const struct thread *thread = &profile->threads.items[index];
    return (!question->tid || thread->tid == question->tid) &&
           (!question->comm || strcmp(profile_string(profile, thread->comm), question->comm) == 0);
}

static bool keeps_sample(const struct question *question, const struct profile *profile,
                         const struct sample *sample) {
    bool matched = !question->frame;
    for (uint32_t at = sample->stack; at && !matched; at = profile->stacks.items[at].parent) {
        uint32_t name = profile->frames.items[profile->stacks.items[at].frame].name;
        matched = strcmp(profile_string(profile, name), question->frame) == 0;
    }
    return matched && keeps_thread(question, profile, sample->thread) &&
           !(question->selection.no_idle && reason_is_idle(sample->reason));
}

static void add_sum(struct ledger *ledger, uint64_t key, uint64_t field, uint64_t value) {
    if (value)
        table_insert(&ledger->sums, with_number(key, field))->number += value;
}

static uint64_t sample_hash(const struct profile *profile, const struct sample *sample,
                            unsigned detail) {
    bool wakers = detail & DETAIL_WAKERS;
    const struct label_set *labels = sample_labels(profile, sample);
    const char *syscall = profile_string(profile, labels->syscall);
    const uint64_t fields[] = {sample->kind,
                               sample->reason,
                               XXH3_64bits(syscall, strlen(syscall)),
                               labels->syscall_number,
                               labels->state,
                               labels->role,
                               sample->unfinished,
                               wakers ? labels->owner_tid : 0};
    uint64_t key =
        with_thread(XXH3_64bits(fields, sizeof(fields)), profile, sample->thread, detail);
    key = with_stack(key, profile, sample->stack, detail);
    key = with_thread(key, profile, wakers ? sample->waker : 0, detail);
    return with_stack(key, profile, wakers ? sample->waker_stack : 0, detail);
}

void ledger_add(struct ledger *ledger, const struct profile *profile, unsigned parts,
                const struct question *question) {
    const struct question everything = {.selection = SELECTION_ALL};
    question = question ?: &everything;
    unsigned detail = question->selection.detail;
    VECTOR_FOREACH(sample, &profile->samples) {
        if (!(parts & 1U << sample->kind) || !keeps_sample(question, profile, sample))
            continue;
        uint64_t key = sample_hash(profile, sample, detail);
        add_sum(ledger, key, 0, sample->total);
        add_sum(ledger, key, 1, sample->count);
        if (sample->longest_us) {
            /* Of equal waits the earlier ranks higher. */
            int64_t start_ms = (sample->longest_start_ns - FIRST_WINDOW_NS) / NS_PER_MS;
            struct table_entry *longest = table_insert(&ledger->longest, key);
            longest->number = MAX(longest->number, (sample->longest_us << 17) - start_ms);
        }
    }
    VECTOR_FOREACH(counters, &profile->counters)
        if (parts & PART_COUNTERS && keeps_thread(question, profile, counters->thread))
            for (size_t i = 0; i < THREAD_COUNTER_COUNT; i++)
                add_sum(ledger, with_thread(0, profile, counters->thread, detail), i,
                        counters->values[i]);
}

static bool tables_equal(const struct table *a, const struct table *b) {
    bool equal = a->count == b->count;
    TABLE_FOREACH(entry, a) {
        equal &= table_number(b, entry->key) == entry->number;
    }
    return equal;
}

bool ledger_equals(const struct ledger *ledger, const struct profile *profile) {
    AUTO_LEDGER other = {0};
    ledger_add(&other, profile, PARTS_ALL, NULL);
    return tables_equal(&ledger->sums, &other.sums) &&
           tables_equal(&ledger->longest, &other.longest);
}

bool answer_is_exact(const struct profile *answer, const struct question *question) {
    AUTO_LEDGER expected = {0};
    AUTO_TABLE seen = {0};
    VECTOR_FOREACH(window, &answer->windows) {
        if (table_insert(&seen, window->sequence)->number++ ||
            window->threshold_us != window->sequence ||
            window->host[HOST_SWITCHES] != window->sequence)
            return false;
        AUTO(profile) *original =
            (window->has_times ? timed_window : nth_window)(window->run_id, window->sequence);
        ledger_add(&expected, original, window->parts, question);
    }
    return ledger_equals(&expected, answer);
}

static void count_records(struct table *counts, const struct profile *profile, unsigned parts) {
    VECTOR_FOREACH(sample, &profile->samples) {
        const uint64_t fields[] = {sample_hash(profile, sample, DETAIL_ALL), sample->timed,
                                   sample->longest_start_ns, sample->longest_us, sample->total};
        if (parts & 1U << sample->kind)
            table_insert(counts, XXH3_64bits(fields, sizeof(fields)))->number++;
    }
}

bool times_are_exact(const struct profile *answer, unsigned parts) {
    AUTO_TABLE expected = {0};
    AUTO_TABLE found = {0};
    VECTOR_FOREACH(window, &answer->windows) {
        AUTO(profile) *original = timed_window(window->run_id, window->sequence);
        count_records(&expected, original, parts);
    }
    count_records(&found, answer, parts);
    return expected.count && tables_equal(&expected, &found);
}

unsigned answer_parts(const struct profile *answer, uint64_t sequence) {
    VECTOR_FOREACH(window, &answer->windows)
        if (window->sequence == sequence)
            return window->parts;
    return 0;
}

struct reader *reader_of_store(struct store *store, const struct selection *selection) {
    struct reader *reader = reader_new();
    struct store_iterator iterator = {selection->since_ns, selection->until_ns,
                                      .parts = selection->parts};
    char name[STORE_NAME_MAX];
    for (int fd; store_iterator_next(store, &iterator, name, &fd);)
        reader_add_file(reader, name, fd);
    return reader;
}

struct reader *reader_of_directory(const char *directory) {
    struct reader *reader = reader_new();
    reader_add_directory(reader, directory);
    return reader;
}

struct store_options quick_options(void) {
    struct store_options options = store_default_options(1);
    options.steps[0] = (struct compaction){.length_ns = 10 * NS_PER_S};
    options.steps[1] = (struct compaction){20 * NS_PER_S, 0, 5 * NS_PER_S};
    return options;
}

int folder_setup(void **state) {
    /* In memory, since thousands of files are synced. */
    return (*state = mkdtemp(xstrdup("/dev/shm/lookback-XXXXXX"))) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

int folder_teardown(void **state) {
    AUTO_FREE char *folder = *state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
