#include "client/push/window.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "client/analysis/weights.h"
#include "client/push/pyroscope.pb-c.h"
#include "client/render/pprof.h"

/* The server allows 30, of which it and we set some. */
#define LABELS_MAX 16
#define LABEL_LENGTH_MAX 1024
/* Bounds the milliseconds by which a part's time is moved, and the requests that a server which
 * refuses every size can cause. */
#define PART_NUMBER_MAX 1024

/* Units with a new name each time would each use up series on the server. */
static const struct {
    const char *pattern, *service;
} transient_units[] = {
    {"session-*.scope", "session.scope"},
    {"run-*.scope", "run.scope"},
    {"run-[rup][0-9a-f]*.service", "run.service"},
};

struct pyroscope_window {
    struct profile *profile;
    struct span time;
    const struct pyroscope_options *options;
    VECTOR(struct sample) samples;         /* by service and kind */
    VECTOR(struct pyroscope_part) pending; /* the first to be sent is the last */
    size_t done;
};

const char *pyroscope_label_add(struct pyroscope_options *options, const char *text) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (!length || text[length] != '=' || !text[length + 1] || strchr("0123456789", text[0]))
        return "expected NAME=VALUE, with a name of letters, digits and underscores";
    if (!strncmp(text, "__", 2) || !fnmatch("service_name=*", text, 0) ||
        !fnmatch("reason=*", text, 0))
        return "lookback or the server sets that label";
    if (strlen(text) > LABEL_LENGTH_MAX || mbstowcs(NULL, text, 0) == (size_t)-1)
        return "a label is at most 1024 bytes of UTF-8";

    VECTOR_FOREACH(label, &options->labels) {
        if (!strncmp(label->name, text, length) && !label->name[length]) {
            label->value = text + length + 1;
            return NULL;
        }
    }
    if (options->labels.count == LABELS_MAX)
        return "there can be at most 16 labels";
    char *name = xasprintf("%.*s", (int)length, text);
    VECTOR_PUSH(&options->labels, (struct pyroscope_label){name, text + length + 1});
    return NULL;
}

static const char *service_of(const struct profile *profile, const struct sample *sample) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    if (thread->container)
        return profile_string(profile, thread->container);
    const char *unit = profile_string(profile, thread->unit);
    for (size_t i = 0; i < LENGTH(transient_units); i++)
        if (fnmatch(transient_units[i].pattern, unit, 0) == 0)
            return transient_units[i].service;
    return unit[0] ? unit : "host";
}

const char *pyroscope_part_service(const struct pyroscope_window *window,
                                   struct pyroscope_part part) {
    return service_of(window->profile, &window->samples.items[part.begin]);
}

/* A sample's place in the order. It is made from names, since compaction renumbers all else. */
struct sort_key {
    uint64_t series; /* of the service and the kind */
    uint64_t stack;  /* of the frames, the process's name, the reason and the target */
    const struct sample *sample;
};

static int sort_key_compare(const void *left, const void *right) {
    const struct sort_key *a = left, *b = right;
    return COMPARE(a->series, b->series) ?: COMPARE(a->stack, b->stack);
}

static struct sort_key *sort_keys_new(const struct profile *profile) {
    AUTO_FREE uint64_t *hashes = xcalloc(profile->stacks.count, sizeof(*hashes));
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const struct stack *node = &profile->stacks.items[i];
        const struct frame *frame = &profile->frames.items[node->frame];
        const char *path = profile_string(profile, profile->modules.items[frame->module].path);
        hashes[i] =
            text_hash(profile_string(profile, frame->name), text_hash(path, hashes[node->parent]));
    }
    struct sort_key *keys = xcalloc(profile->samples.count, sizeof(*keys));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        const char *comm = sample_comm(profile, sample);
        uint32_t target = sample_labels(profile, sample)->target;
        uint64_t place = hashes[sample->stack] + sample->reason;
        keys[i] = (struct sort_key){
            .series = text_hash(service_of(profile, sample), sample->kind),
            .stack =
                text_hash(comm, target ? text_hash(profile_string(profile, target), place) : place),
            .sample = sample,
        };
    }
    qsort(keys, profile->samples.count, sizeof(*keys), sort_key_compare);
    return keys;
}

static int part_compare(const void *left, const void *right) {
    const struct pyroscope_part *a = left, *b = right;
    return COMPARE(b->begin, a->begin);
}

struct pyroscope_window *pyroscope_window_new(struct profile *profile, struct span time,
                                              const struct pyroscope_options *options,
                                              size_t done) {
    struct pyroscope_window *window = NEW(struct pyroscope_window);
    *window = (struct pyroscope_window){profile, time, options, .done = done};

    /* Threads that differ in nothing that is sent become one sample. */
    AUTO_FREE struct sort_key *keys = sort_keys_new(profile);
    for (size_t i = 0; i < profile->samples.count; i++) {
        size_t count = window->samples.count;
        if (i && sort_key_compare(&keys[i - 1], &keys[i]) == 0) {
            window->samples.items[count - 1].total += keys[i].sample->total;
            continue;
        }
        if (!i || keys[i - 1].series != keys[i].series)
            VECTOR_PUSH(&window->pending, (struct pyroscope_part){.begin = count, .number = 1});
        VECTOR_PUSH(&window->samples, *keys[i].sample);
        window->pending.items[window->pending.count - 1].end = count + 1;
    }
    VECTOR_SORT(&window->pending, part_compare);
    return window;
}

void pyroscope_window_free(struct pyroscope_window *window) {
    if (!window)
        return;
    profile_free(window->profile);
    VECTOR_FREE(&window->samples);
    VECTOR_FREE(&window->pending);
    free(window);
}

void pyroscope_window_retry(struct pyroscope_window *window, struct pyroscope_part part) {
    VECTOR_PUSH(&window->pending, part);
    VECTOR_SORT(&window->pending, part_compare);
}

bool pyroscope_window_split(struct pyroscope_window *window, struct pyroscope_part part) {
    size_t middle = (part.begin + part.end) / 2;
    if (middle == part.begin || 2 * part.number >= PART_NUMBER_MAX)
        return false;
    pyroscope_window_retry(window, (struct pyroscope_part){part.begin, middle, 2 * part.number});
    pyroscope_window_retry(window, (struct pyroscope_part){middle, part.end, 2 * part.number + 1});
    return true;
}

size_t pyroscope_window_done(const struct pyroscope_window *window) {
    if (!window->pending.count)
        return window->samples.count;
    return MAX(window->done, window->pending.items[window->pending.count - 1].begin);
}

/* The server keeps one profile of a series for each millisecond. So a part sent twice counts once,
 * and the parts of one profile must differ in time. */
static struct span part_time(const struct pyroscope_window *window, struct pyroscope_part part) {
    int64_t shift_ns = (part.number - 1) * NS_PER_MS;
    return (struct span){window->time.start_ns + shift_ns, window->time.end_ns + shift_ns};
}

static void request_make(const struct pyroscope_window *window, struct pyroscope_part part,
                         const struct buffer *pprof, struct buffer *out) {
    struct pyroscope_label labels[LABELS_MAX + 2] = {
        {"__name__", kind_info(window->samples.items[part.begin].kind)->pyroscope_name},
        {"service_name", pyroscope_part_service(window, part)},
    };
    size_t count = 2;
    VECTOR_FOREACH(label, &window->options->labels)
        labels[count++] = *label;

    Pyroscope__Label messages[LENGTH(labels)], *pointers[LENGTH(labels)];
    uint64_t seed = 0;
    for (size_t i = 0; i < count; i++) {
        pyroscope__label__init(pointers[i] = &messages[i]);
        messages[i].name = (char *)labels[i].name;
        messages[i].value = (char *)labels[i].value;
        seed = text_hash(labels[i].value, seed);
    }

    XXH128_hash_t id = XXH3_128bits_withSeed(pprof->bytes, pprof->size, seed);
    AUTO_FREE char *uuid = xasprintf(
        "%08" PRIx64 "-%04" PRIx64 "-8%03" PRIx64 "-8%03" PRIx64 "-%012" PRIx64, id.high64 >> 32,
        (id.high64 >> 16) & 0xffff, id.high64 & 0xfff, id.low64 & 0xfff, id.low64 >> 16);
    Pyroscope__Profile profile = PYROSCOPE__PROFILE__INIT, *profiles = &profile;
    profile.pprof = (ProtobufCBinaryData){.len = pprof->size, .data = pprof->bytes};
    profile.uuid = uuid;

    Pyroscope__Series series = PYROSCOPE__SERIES__INIT, *all_series = &series;
    series.labels = pointers;
    series.n_labels = count;
    series.profiles = &profiles;
    series.n_profiles = 1;

    /* One profile a request: of several, the server keeps those it likes and fails the request. */
    Pyroscope__Request request = PYROSCOPE__REQUEST__INIT;
    request.series = &all_series;
    request.n_series = 1;
    out->size = 0;
    pyroscope__request__pack(&request,
                             buffer_extend(out, pyroscope__request__get_packed_size(&request)));
}

bool pyroscope_window_take(struct pyroscope_window *window, struct pyroscope_part *ret,
                           struct buffer *request) {
    while (window->pending.count) {
        struct pyroscope_part part = window->pending.items[--window->pending.count];
        size_t count = part.end - part.begin;
        if (part.end <= window->done)
            continue;
        if ((part.begin < window->done || count > window->options->max_samples) &&
            pyroscope_window_split(window, part))
            continue;

        const struct sample *samples = &window->samples.items[part.begin];
        struct pprof_options options = {
            .kinds = 1U << samples->kind, .time = part_time(window, part), .few_series = true};
        AUTO_BUFFER pprof = {0};
        size_t size = pprof_encode(window->profile, samples, count, &options, &pprof);
        if (size > window->options->max_bytes && pyroscope_window_split(window, part))
            continue;
        request_make(window, part, &pprof, request);
        *ret = part;
        return true;
    }
    return false;
}
