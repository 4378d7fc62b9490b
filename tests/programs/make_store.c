/* Builds a store through the daemon's own code: make_store DIR < WINDOWS.json
 * tests/system/client/stores.py writes the JSON, and says what it may hold. */
#include <json-c/json.h>
#include <string.h>

#include "base/log.h"
#include "profile/selection.h"
#include "store/store.h"

static const char *const thread_counter_keys[THREAD_COUNTER_COUNT] = {
    "user_us",     "system_us",  "runnable_us",  "blocked_us",   "voluntary",
    "involuntary", "migrations", "minor_faults", "major_faults",
};

static const char *const host_counter_keys[HOST_COUNTER_COUNT] = {
    "user_us",        "system_us",  "idle_us",    "iowait_us",   "irq_us",
    "softirq_us",     "steal_us",   "switches",   "cpu_some_us", "memory_some_us",
    "memory_full_us", "io_some_us", "io_full_us",
};

static const char *const frame_kind_words[] = {
    [FRAME_NATIVE] = "native",           [FRAME_KERNEL] = "kernel",   [FRAME_JIT] = "jit",
    [FRAME_INTERPRETED] = "interpreted", [FRAME_INLINED] = "inlined", [FRAME_MARKER] = "marker",
};

static const char *part_names[PART_COUNT];

static int64_t number(struct json_object *object, const char *key) {
    return json_object_get_int64(json_object_object_get(object, key));
}

static const char *text(struct json_object *object, const char *key) {
    return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

static uint32_t string(struct profile *profile, struct json_object *object, const char *key) {
    return profile_add_string(profile, text(object, key));
}

/* The position of the member among `words`; 0 if it is absent. */
static int word(struct json_object *object, const char *key, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (!*text(object, key) || strcmp(text(object, key), words[i]) == 0)
            return i;
    log_error("unknown %s \"%s\"", key, text(object, key));
    exit(EXIT_FAILURE);
}

static void numbers(struct json_object *object, const char *const *keys, int count, uint64_t *ret) {
    for (int i = 0; i < count; i++)
        ret[i] = number(object, keys[i]);
}

static struct json_object *item(struct json_object *array, size_t index) {
    return array ? json_object_array_get_idx(array, index) : NULL;
}

#define READ_LABEL(NAME, member, ...)                                      \
    .member = label_table[LABEL_##NAME].is_number ? number(given, #member) \
                                                  : string(profile, given, #member),

static uint32_t add_thread(struct profile *profile, struct json_object *given) {
    return profile_add_thread(profile, &(struct thread){THREAD_LABELS(READ_LABEL)});
}

static uint32_t add_labels(struct profile *profile, struct json_object *given) {
    return profile_add_labels(profile, &(struct label_set){SAMPLE_LABELS(READ_LABEL)});
}

static uint32_t add_stack(struct profile *profile, struct json_object *frames) {
    uint32_t stack = 0;
    struct json_object *given;
    for (size_t i = 0; (given = item(frames, i)); i++) {
        struct module module = {string(profile, given, "module"),
                                string(profile, given, "build_id")};
        struct frame frame = {
            .address = number(given, "address"),
            .name = string(profile, given, "name"),
            .module = profile_add_module(profile, &module),
            .file = string(profile, given, "file"),
            .line = number(given, "line"),
            .kind = word(given, "kind", frame_kind_words, LENGTH(frame_kind_words)),
            .nameless = number(given, "nameless"),
        };
        stack = profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
    }
    return stack;
}

static void add_sample(struct profile *profile, struct json_object *given) {
    struct sample sample = {
        .thread = add_thread(profile, json_object_object_get(given, "thread")),
        .stack = add_stack(profile, json_object_object_get(given, "stack")),
        .waker = add_thread(profile, json_object_object_get(given, "waker")),
        .waker_stack = add_stack(profile, json_object_object_get(given, "waker_stack")),
        .labels = add_labels(profile, given),
        .kind = word(given, "kind", part_names, PART_COUNT),
        .reason = word(given, "reason", reason_names, REASON_COUNT),
        .unfinished = number(given, "unfinished"),
        .timed = number(given, "timed"),
        .total = number(given, "total"),
        .count = number(given, "count"),
        .records = number(given, "records"),
        .count_variance = number(given, "count_variance"),
        .longest_us = number(given, "longest_us"),
        .longest_start_ns = number(given, "longest_start_ns"),
    };
    profile_add_sample(profile, &sample);
    profile->windows.items[0].recorded_parts |= 1U << sample.kind;
}

static struct profile *make_window(struct json_object *given) {
    struct window window = {
        .run_id = number(given, "run_id"),
        .sequence = number(given, "sequence"),
        .start_ns = number(given, "start_ns"),
        .end_ns = number(given, "end_ns"),
        .recorded_parts = PARTS_REGULAR,
        .parts = PARTS_REGULAR,
        .frequency_hz = number(given, "frequency_hz"),
        .cpus = number(given, "cpus"),
        .processor = number(given, "processor"),
        .has_times = number(given, "has_times"),
        .stalls_dropped = number(given, "stalls_dropped"),
        .threshold_us = number(given, "threshold_us"),
    };
    numbers(json_object_object_get(given, "lost"), part_names, PART_COUNT, window.lost);
    numbers(json_object_object_get(given, "stack_ends"), stack_end_names, STACK_END_COUNT,
            window.stack_ends);
    numbers(json_object_object_get(given, "host"), host_counter_keys, HOST_COUNTER_COUNT,
            window.host);

    struct profile *profile = profile_new();
    VECTOR_PUSH(&profile->windows, window);
    profile_add_span(profile, &(struct span){window.start_ns, window.end_ns});
    struct json_object *each;
    for (size_t i = 0; (each = item(json_object_object_get(given, "samples"), i)); i++)
        add_sample(profile, each);
    for (size_t i = 0; (each = item(json_object_object_get(given, "counters"), i)); i++) {
        struct thread_counters counters = {
            .thread = add_thread(profile, json_object_object_get(each, "thread"))};
        numbers(each, thread_counter_keys, THREAD_COUNTER_COUNT, counters.values);
        profile_add_counters(profile, &counters);
    }
    return profile;
}

/* The same window again, so many of its lengths later. */
static struct profile *make_copy(const struct profile *first, size_t copy) {
    struct profile *profile = profile_select(first, &SELECTION_ALL);
    struct window *window = profile->windows.items;
    int64_t shift_ns = (int64_t)copy * (window->end_ns - window->start_ns);
    window->sequence += copy;
    window->start_ns += shift_ns;
    window->end_ns += shift_ns;
    profile->spans.items[0] = (struct span){window->start_ns, window->end_ns};
    VECTOR_FOREACH(sample, &profile->samples)
        sample->longest_start_ns += sample->longest_start_ns ? shift_ns : 0;
    return profile;
}

int main(int argc, char **argv) {
    struct json_object *windows = argc == 2 ? json_object_from_fd(STDIN_FILENO) : NULL;
    if (!json_object_is_type(windows, json_type_array))
        return log_refusal(EXIT_FAILURE, "usage: make_store DIR < WINDOWS.json");

    for (unsigned part = 0; part < PART_COUNT; part++)
        part_names[part] = part_name(part);
    struct store_options options = store_default_options(1);
    memset(options.steps, 0, sizeof(options.steps));
    AUTO(store) *store = NULL;
    int error = store_open(argv[1], &options, &store);
    for (size_t i = 0; error == 0 && item(windows, i); i++) {
        AUTO(profile) *window = make_window(item(windows, i));
        int64_t copies = number(item(windows, i), "copies") ?: 1;
        for (int64_t copy = 0; error == 0 && copy < copies; copy++) {
            store_add_window(store, copy ? make_copy(window, copy) : profile_share(window));
            error = store_flush(store);
        }
    }
    json_object_put(windows);
    return error < 0 && log_errno(error, "cannot write %s", argv[1]);
}
