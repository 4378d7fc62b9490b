/* The document is printed as it is made. Its tables are columns of equal length, and those of
 * strings, modules, frames and stacks have the profile's own indexes. */
#include "client/render/firefox.h"

#include <inttypes.h>

#include "base/table.h"
#include "client/analysis/tracks.h"
#include "client/render/answer.h"

/* The viewer upgrades every earlier version. */
#define PROCESSED_VERSION 70
#define GECKO_VERSION 36
#define RESOURCE_LIBRARY 1
#define PHASE_INTERVAL 1
#define WAKER_FRAMES_MAX 12

enum category {
    CATEGORY_OTHER, /* the viewer's default is the first that is grey */
    CATEGORY_NATIVE,
    CATEGORY_KERNEL,
    CATEGORY_RUNTIME,
    CATEGORY_BLOCKED,
    CATEGORY_RUNNABLE,
    CATEGORY_IDLE_WAIT,
    CATEGORY_COUNT,
};

static const struct {
    const char *name, *color;
} categories[CATEGORY_COUNT] = {
    [CATEGORY_OTHER] = {"Other", "grey"},
    [CATEGORY_NATIVE] = {"Native", "yellow"},
    [CATEGORY_KERNEL] = {"Kernel", "orange"},
    [CATEGORY_RUNTIME] = {"JIT or interpreted", "green"},
    [CATEGORY_BLOCKED] = {"Blocked", "blue"},
    [CATEGORY_RUNNABLE] = {"Runnable", "red"},
    [CATEGORY_IDLE_WAIT] = {"Usually idle", "lightblue"},
};

static const enum category frame_categories[FRAME_WAKER + 1] = {
    [FRAME_NATIVE] = CATEGORY_NATIVE,       [FRAME_INLINED] = CATEGORY_NATIVE,
    [FRAME_KERNEL] = CATEGORY_KERNEL,       [FRAME_JIT] = CATEGORY_RUNTIME,
    [FRAME_INTERPRETED] = CATEGORY_RUNTIME,
};

/* The types of markers. Their fields end in zeroes. */
static const struct marker_schema {
    const char *name, *description, *label;
    struct {
        const char *key, *label, *format;
    } fields[8];
} marker_schemas[] = {
    {"Wait",
     "A recorded wait. A short one was sampled, and stands for others too.",
     "{marker.data.syscall} {marker.data.waker}",
     {{"reason", "Reason", "unique-string"},
      {"length", "Length", "duration"},
      {"weight", "Stands for", "duration"},
      {"syscall", "System call", "unique-string"},
      {"waker", "Woken by", "unique-string"},
      {"wakerStack", "Waker's frames", "unique-string"},
      {"unfinished", "Unfinished", "string"}}},
    {"Waits",
     "The sum of waits whose times are known only to this span.",
     "{marker.data.weight} in all",
     {{"reason", "Reason", "unique-string"},
      {"length", "Longest", "duration"},
      {"weight", "Total", "duration"},
      {"count", "Waits", "integer"},
      {"syscall", "System call", "unique-string"},
      {"waker", "Woken by", "unique-string"},
      {"wakerStack", "Waker's frames", "unique-string"}}},
    {"Untimed",
     "The times of these samples are known only to this span. They are spread over it.",
     "{marker.data.count} samples in no order",
     {{"count", "Samples", "integer"}}},
};

/* A row of a thread's table of samples. */
struct point {
    int64_t time_ns;
    const struct sample *sample; /* NULL where the thread stops running */
};

/* A row of its table of markers. */
struct marker {
    struct span time;
    const struct event *wait; /* NULL for a span whose samples have no times */
    uint64_t count;           /* of those samples */
};

struct document {
    FILE *out;
    const struct answer *answer;
    struct profile *profile;
    int64_t start_ns, period_ns;
    bool shows_cpu;            /* the samples are CPU time */
    struct table waker_frames; /* by stack: a string, plus one */
    VECTOR(struct point) points;
    VECTOR(struct marker) markers;
};

/* Print `"key":[...],` with `count` values. The arguments are those of printf, and may use `i`. */
#define COLUMN(out, key, count, ...)           \
    do {                                       \
        fputs("\"" key "\":[", out);           \
        for (size_t i = 0; i < (count); i++) { \
            fputs(i ? "," : "", out);          \
            fprintf(out, __VA_ARGS__);         \
        }                                      \
        fputs("],\n", out);                    \
    } while (0)

static struct unit_text index_text(bool present, uint64_t index) {
    struct unit_text out = {"null"};
    if (present)
        snprintf(out.text, sizeof(out.text), "%" PRIu64, index);
    return out;
}

static double milliseconds(const struct document *document, int64_t ns) {
    return (double)(ns - document->start_ns) / NS_PER_MS;
}

static uint32_t intern(struct document *document, const char *text) {
    return profile_add_string(document->profile, text);
}

static void schema_print(const struct marker_schema *schema, FILE *out) {
    fprintf(out,
            "{\"name\":\"%s\",\"description\":\"%s\",\"chartLabel\":\"%s\",\"tableLabel\":\"%s\","
            "\"display\":[\"marker-chart\",\"marker-table\"],\"fields\":[",
            schema->name, schema->description, schema->label, schema->label);
    for (size_t i = 0; schema->fields[i].key; i++)
        fprintf(out, "%s{\"key\":\"%s\",\"label\":\"%s\",\"format\":\"%s\"}", i ? "," : "",
                schema->fields[i].key, schema->fields[i].label, schema->fields[i].format);
    fputs("]}", out);
}

static void meta_print(struct document *document, const char *title, int64_t end_ns) {
    FILE *out = document->out;
    fprintf(out,
            "\"meta\":{\"version\":%d,\"preprocessedProfileVersion\":%d,\"processType\":0,"
            "\"stackwalk\":1,\"symbolicated\":true,\"symbolicationNotSupported\":true,"
            "\"sourceCodeIsNotOnSearchfox\":true,\"importedFrom\":\"lookback %s\",\n"
            "\"interval\":%.3f,\"startTime\":%" PRId64 ",\"profilingStartTime\":0,"
            "\"profilingEndTime\":%.3f,\n",
            GECKO_VERSION, PROCESSED_VERSION, LOOKBACK_VERSION,
            (double)document->period_ns / NS_PER_MS,
            document->answer->timed ? document->start_ns / NS_PER_MS : 0,
            milliseconds(document, end_ns));
    if (document->shows_cpu)
        fputs(
            "\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"µs\"},\n",
            out);
    COLUMN(out, "categories", CATEGORY_COUNT,
           "{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}", categories[i].name,
           categories[i].color);
    for (size_t i = 0; i < LENGTH(marker_schemas); i++) {
        fputs(i ? ",\n" : "\"markerSchema\":[", out);
        schema_print(&marker_schemas[i], out);
    }
    fputs("],\n\"product\":", out);
    json_write_string(title, out);
    fputs("},\n", out);
}

/* Text has no clock, so its waits are samples like the rest. */
static bool is_marker(const struct document *document, const struct event *event) {
    return event->sample->reason && document->answer->timed;
}

static bool is_untimed_in(const struct document *document, const struct event *event,
                          struct span span) {
    return !event->sample->timed && !is_marker(document, event) &&
           event->extent.start_ns == span.start_ns && event->extent.end_ns == span.end_ns;
}

/* Spread a span's samples that have no times over it by their weights, from `first` on. The viewer
 * then draws the thread's mean use of the CPU. Returns the last of them. */
static const struct event *spread_untimed(struct document *document, const struct track *track,
                                          const struct event *first) {
    struct marker marker = {.time = first->extent};
    const struct event *end = first, *last = first;
    double total = 0, sum = 0;
    for (; end < track->events + track->count && end->extent.start_ns == marker.time.start_ns;
         end++)
        total += is_untimed_in(document, end, marker.time) ? (double)end->total : 0;
    VECTOR_PUSH(&document->points, (struct point){.time_ns = marker.time.start_ns});
    for (const struct event *event = first; event < end; event++) {
        if (!is_untimed_in(document, event, marker.time))
            continue;
        sum += (double)event->total;
        double length_ns = (double)MAX(span_length_ns(marker.time) - NS_PER_MS, 0);
        int64_t time_ns = marker.time.start_ns + (int64_t)(length_ns * sum / MAX(total, 1));
        VECTOR_PUSH(&document->points, (struct point){time_ns, event->sample});
        marker.count += event->sample->count;
        last = event;
    }
    if (document->answer->timed)
        VECTOR_PUSH(&document->markers, marker);
    return last;
}

static int point_compare(const void *left, const void *right) {
    const struct point *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE((uintptr_t)a->sample, (uintptr_t)b->sample);
}

/* The viewer draws a sample as lasting until the next one, and its CPU time as used since the one
 * before. So each run of samples lies between two rows that have no stack and no weight. */
static void fence_run(struct document *document, int64_t last_ns, int64_t next_ns) {
    struct span covered = document->answer->covered;
    int64_t stop_ns = last_ns + document->period_ns, resume_ns = next_ns - document->period_ns;
    if (last_ns && next_ns && stop_ns >= resume_ns)
        return;
    if (last_ns && stop_ns < covered.end_ns)
        VECTOR_PUSH(&document->points, (struct point){.time_ns = stop_ns});
    if (next_ns && resume_ns >= covered.start_ns)
        VECTOR_PUSH(&document->points, (struct point){.time_ns = resume_ns});
}

static void lay_out(struct document *document, const struct track *track) {
    document->points.count = document->markers.count = 0;
    const struct event *spread = NULL;
    int64_t last_ns = 0;
    TRACK_FOREACH(event, track) {
        if (is_marker(document, event)) {
            VECTOR_PUSH(&document->markers, (struct marker){event->extent, .wait = event});
        } else if (event->sample->timed) {
            fence_run(document, last_ns, event->extent.start_ns);
            last_ns = event->extent.start_ns;
            VECTOR_PUSH(&document->points, (struct point){last_ns, event->sample});
        } else if (!spread || event > spread) {
            spread = spread_untimed(document, track, event);
        }
    }
    fence_run(document, last_ns, 0);
    VECTOR_SORT(&document->points, point_compare);
}

static uint64_t point_weight(const struct document *document, const struct point *point) {
    return !point->sample ? 0 : document->shows_cpu ? point->sample->count : point->sample->total;
}

static void samples_print(const struct document *document) {
    FILE *out = document->out;
    const struct point *points = document->points.items;
    size_t count = document->points.count;
    fputs("\"samples\":{", out);
    COLUMN(out, "time", count, "%.3f", milliseconds(document, points[i].time_ns));
    COLUMN(out, "stack", count, "%s",
           index_text(points[i].sample, points[i].sample ? points[i].sample->stack : 0).text);
    COLUMN(out, "weight", count, "%" PRIu64, point_weight(document, &points[i]));
    if (document->shows_cpu)
        COLUMN(out, "threadCPUDelta", count, "%" PRIu64,
               points[i].sample ? points[i].sample->total : 0);
    fprintf(out, "\"weightType\":\"%s\",\"length\":%zu},\n",
            answer_is_bytes(document->answer) ? "bytes" : "samples", count);
}

/* The innermost frames outside the kernel, if it has any. */
static uint32_t waker_frames_string(struct document *document, uint32_t stack) {
    const struct profile *profile = document->profile;
    struct table_entry *known = table_insert(&document->waker_frames, stack);
    if (!known->number) {
        struct phrase text = {0};
        stack = profile_user_stack(profile, stack) ?: stack;
        for (int i = 0; stack && i < WAKER_FRAMES_MAX; i++) {
            const struct stack *node = &profile->stacks.items[stack];
            phrase_add(&text, "%s%s", i ? " ← " : "",
                       profile_string(profile, profile->frames.items[node->frame].name));
            stack = node->parent;
        }
        known->number = intern(document, text.text) + 1;
    }
    return known->number - 1;
}

static void wait_print(struct document *document, const struct event *wait) {
    FILE *out = document->out;
    const struct profile *profile = document->profile;
    const struct sample *sample = wait->sample;
    fprintf(out, "{\"type\":\"%s\",\"reason\":%" PRIu32 ",\"length\":%.3f,\"weight\":%.3f",
            sample->timed ? "Wait" : "Waits", intern(document, reason_names[sample->reason]),
            (double)sample->longest_us / 1000, (double)wait->total / 1000);
    if (!sample->timed)
        fprintf(out, ",\"count\":%" PRIu64, sample->count);
    else if (sample->unfinished)
        fputs(",\"unfinished\":\"it lasted longer\"", out);
    if (sample_labels(profile, sample)->syscall)
        fprintf(out, ",\"syscall\":%" PRIu32, sample_labels(profile, sample)->syscall);
    if (sample->waker)
        fprintf(
            out, ",\"waker\":%" PRIu32,
            intern(document, thread_title(profile, &profile->threads.items[sample->waker]).text));
    if (sample->waker_stack)
        fprintf(out, ",\"wakerStack\":%" PRIu32,
                waker_frames_string(document, sample->waker_stack));
    if (sample->stack)
        fprintf(out, ",\"cause\":{\"time\":%.3f,\"stack\":%" PRIu32 "}",
                milliseconds(document, wait->extent.start_ns), sample->stack);
    fputc('}', out);
}

static enum category marker_category(const struct marker *marker) {
    enum reason reason = marker->wait ? marker->wait->sample->reason : REASON_NONE;
    return !reason                                                   ? CATEGORY_OTHER
           : reason_is_idle(reason)                                  ? CATEGORY_IDLE_WAIT
           : reason == REASON_RUNQUEUE || reason == REASON_THROTTLED ? CATEGORY_RUNNABLE
                                                                     : CATEGORY_BLOCKED;
}

static void markers_print(struct document *document) {
    FILE *out = document->out;
    const struct marker *markers = document->markers.items;
    size_t count = document->markers.count;
    fputs("\"markers\":{", out);
    COLUMN(out, "name", count, "%" PRIu32,
           intern(document, markers[i].wait ? reason_names[markers[i].wait->sample->reason]
                                            : "samples without times"));
    COLUMN(out, "startTime", count, "%.3f", milliseconds(document, markers[i].time.start_ns));
    COLUMN(out, "endTime", count, "%.3f", milliseconds(document, markers[i].time.end_ns));
    COLUMN(out, "phase", count, "%d", PHASE_INTERVAL);
    COLUMN(out, "category", count, "%d", marker_category(&markers[i]));
    fputs("\"data\":[", out);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ",\n" : "", out);
        if (markers[i].wait)
            wait_print(document, markers[i].wait);
        else
            fprintf(out, "{\"type\":\"Untimed\",\"count\":%" PRIu64 "}", markers[i].count);
    }
    fprintf(out, "],\n\"length\":%zu}", count);
}

static void thread_print(struct document *document, const struct track *track, size_t index) {
    FILE *out = document->out;
    const struct thread *thread = track->thread;
    const struct profile *profile = document->profile;
    /* The viewer groups threads by pid, and needs each tid to be unique. */
    if (thread->tid)
        fprintf(out, "{\"pid\":\"%" PRIu32 "\",\"tid\":%" PRIu32, thread->pid, thread->tid);
    else if (thread->pid)
        fprintf(out, "{\"pid\":\"%" PRIu32 "\",\"tid\":\"none.%zu\"", thread->pid, index);
    else
        fprintf(out, "{\"pid\":\"none.%zu\",\"tid\":\"none.%zu\"", index, index);
    fputs(",\"name\":", out);
    json_write_string(profile_string(profile, thread->name ?: thread->comm), out);
    fputs(",\"processName\":", out);
    json_write_string(profile_string(profile, thread->comm), out);
    fprintf(out,
            ",\"isMainThread\":%s,\"processType\":\"default\",\"processStartupTime\":0,"
            "\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,"
            "\"pausedRanges\":[],\n",
            thread->pid == thread->tid ? "true" : "false");
    lay_out(document, track);
    samples_print(document);
    markers_print(document);
    fputc('}', out);
}

/* Each frame is a function of its own, since the answer has no addresses. */
static void functions_print(struct document *document) {
    FILE *out = document->out;
    const struct frame *frames = document->profile->frames.items;
    size_t count = document->profile->frames.count;
    fputs("\"frameTable\":{", out);
    COLUMN(out, "func", count, "%zu", i);
    COLUMN(out, "category", count, "%d", i ? frame_categories[frames[i].kind] : CATEGORY_OTHER);
    COLUMN(out, "subcategory", count, "0");
    COLUMN(out, "address", count, "-1");
    COLUMN(out, "lib", count, "-1");
    COLUMN(out, "inlineDepth", count, "0");
    COLUMN(out, "nativeSymbol", count, "null");
    COLUMN(out, "innerWindowID", count, "null");
    COLUMN(out, "line", count, "null");
    COLUMN(out, "column", count, "null");
    COLUMN(out, "originalLocation", count, "null");
    fprintf(out, "\"length\":%zu},\n\"funcTable\":{", count);
    COLUMN(out, "name", count, "%" PRIu32, i ? frames[i].name : intern(document, "[no stack]"));
    COLUMN(out, "resource", count, "%" PRId64, (int64_t)frames[i].module - 1);
    COLUMN(out, "isJS", count, "false");
    COLUMN(out, "relevantForJS", count, "false");
    COLUMN(out, "source", count, "null");
    COLUMN(out, "lineNumber", count, "null");
    COLUMN(out, "columnNumber", count, "null");
    COLUMN(out, "originalLocation", count, "null");
    fprintf(out, "\"length\":%zu},\n", count);
}

static void shared_print(struct document *document) {
    FILE *out = document->out;
    const struct profile *profile = document->profile;
    const struct stack *stacks = profile->stacks.items;
    size_t modules = profile->modules.count - 1;
    fputs("\"shared\":{\"stackTable\":{", out);
    COLUMN(out, "frame", profile->stacks.count, "%" PRIu32, stacks[i].frame);
    COLUMN(out, "prefixOffset", profile->stacks.count, "%zu",
           stacks[i].parent ? i - stacks[i].parent : 0);
    fprintf(out, "\"length\":%zu},\n", profile->stacks.count);
    functions_print(document);
    fputs("\"resourceTable\":{", out);
    COLUMN(out, "name", modules, "%" PRIu32,
           intern(document, basename(profile_string(profile, profile->modules.items[i + 1].path))));
    COLUMN(out, "host", modules, "null");
    COLUMN(out, "type", modules, "%d", RESOURCE_LIBRARY);
    fprintf(out, "\"length\":%zu},\n", modules);
    fputs("\"nativeSymbols\":{\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[],"
          "\"length\":0},\n"
          "\"sources\":{\"id\":[],\"filename\":[],\"startLine\":[],\"startColumn\":[],"
          "\"sourceMapURL\":[],\"content\":[],\"length\":0},\n"
          "\"sourceLocationTable\":{\"source\":[],\"line\":[],\"column\":[],\"length\":0},\n",
          out);
    for (size_t i = 0; i < profile->strings.count; i++) {
        fputs(i ? ",\n" : "\"stringArray\":[", out);
        json_write_string(profile_string(profile, i), out);
    }
    fputs("]}", out);
}

void firefox_write(const struct answer *answer, const char *title, FILE *out) {
    struct span whole = answer->covered;
    for (size_t i = 0; !answer->timed && i < answer->profile->spans.count; i++)
        whole = span_union(i ? whole : answer->profile->spans.items[0],
                           answer->profile->spans.items[i]);
    struct document document = {
        .out = out,
        .answer = answer,
        .profile = answer->profile,
        .start_ns = whole.start_ns - whole.start_ns % NS_PER_MS,
        .period_ns = (answer->timed ? profile_cpu_period_ns(answer->profile) : 0) ?: NS_PER_MS,
        .shows_cpu = answer_is_time(answer),
    };
    AUTO(tracks) *tracks = tracks_new(answer->profile);
    fputc('{', out);
    meta_print(&document, title, MAX(whole.end_ns, whole.start_ns + NS_PER_MS));
    fputs("\"libs\":[],\n\"threads\":[", out);
    for (size_t i = 0; i < tracks->list.count; i++) {
        fputs(i ? ",\n" : "", out);
        thread_print(&document, &tracks->list.items[i], i);
    }
    fputs("],\n", out);
    shared_print(&document);
    fputs("}\n", out);
    table_clear(&document.waker_frames);
    VECTOR_FREE(&document.points);
    VECTOR_FREE(&document.markers);
}
