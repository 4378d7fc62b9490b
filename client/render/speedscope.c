/* The document is printed as it is made: as json-c objects, a large one would take gigabytes. */
#include "client/render/speedscope.h"

#include <inttypes.h>

#include "client/analysis/tracks.h"
#include "client/render/answer.h"

/* Times are rounded and samples come a little unevenly, so a shorter gap is none. */
#define GAP_MIN_US 3000

static void frames_print(const struct profile *folded, FILE *out) {
    for (size_t i = 1; i < folded->frames.count; i++) {
        const struct frame *frame = &folded->frames.items[i];
        AUTO_FREE char *name =
            xasprintf("%s%s", profile_string(folded, frame->name), frame_suffix(frame->kind));
        fputs(i > 1 ? ",\n{\"name\":" : "\n{\"name\":", out);
        json_write_string(name, out);
        fputc('}', out);
    }
}

struct node {
    uint64_t weight;
    uint32_t size;       /* of its subtree */
    uint32_t next_child; /* the place in the order for the next one */
};

/* The stacks in depth-first order. speedscope's first view draws samples from left to right as they
 * come, and in this order that is a flame graph. */
static uint32_t *depth_first_order(const struct profile *folded, struct node *nodes) {
    const struct stack *stacks = folded->stacks.items;
    uint32_t *order = xcalloc(folded->stacks.count, sizeof(*order));
    for (size_t i = folded->stacks.count - 1; i > 0; i--)
        nodes[stacks[i].parent].size += ++nodes[i].size;
    nodes[0].next_child = 1;
    for (size_t i = 1; i < folded->stacks.count; i++) {
        struct node *parent = &nodes[stacks[i].parent];
        order[parent->next_child] = i;
        nodes[i].next_child = parent->next_child + 1;
        parent->next_child += nodes[i].size;
    }
    return order;
}

/* A stack of the folded profile, and its width. The empty stack is a gap. */
struct slice {
    uint32_t line;
    uint64_t weight;
};
typedef VECTOR(struct slice) slices;

static void slices_add(slices *list, uint32_t line, uint64_t weight) {
    if (list->count && list->items[list->count - 1].line == line)
        list->items[list->count - 1].weight += weight;
    else if (weight)
        VECTOR_PUSH(list, (struct slice){line, weight});
}

struct document {
    FILE *out;
    const struct answer *answer;
    const struct profile *folded;
    const uint32_t *lines; /* of the answer's samples */
};

static void profile_print(const struct document *document, const char *name, const slices *list) {
    FILE *out = document->out;
    const struct stack *stacks = document->folded->stacks.items;
    AUTO_VECTOR VECTOR(uint32_t) frames = {0};
    fputs("{\"type\":\"sampled\",\"name\":", out);
    json_write_string(name, out);
    fputs(",\n\"samples\":[", out);
    VECTOR_FOREACH(slice, list) {
        for (uint32_t at = slice->line; at; at = stacks[at].parent)
            VECTOR_PUSH(&frames, stacks[at].frame - 1);
        fputs(slice == list->items ? "\n[" : ",\n[", out);
        while (frames.count--)
            fprintf(out, "%" PRIu32 "%s", frames.items[frames.count], frames.count ? "," : "");
        frames.count = 0;
        fputc(']', out);
    }
    fputs("],\n\"weights\":[", out);
    uint64_t total = 0;
    VECTOR_FOREACH(slice, list) {
        fprintf(out, "%s%" PRIu64, slice == list->items ? "" : ",", slice->weight);
        total += slice->weight;
    }
    fprintf(out, "],\n\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 "}",
            answer_is_time(document->answer)    ? "microseconds"
            : answer_is_bytes(document->answer) ? "bytes"
                                                : "none",
            total);
}

static void sum_print(const struct document *document, const char *name) {
    const struct profile *profile = document->answer->profile;
    AUTO_FREE struct node *nodes = xcalloc(document->folded->stacks.count, sizeof(*nodes));
    AUTO_FREE uint32_t *order = depth_first_order(document->folded, nodes);
    for (size_t i = 0; i < profile->samples.count; i++)
        nodes[document->lines[i]].weight += profile->samples.items[i].total;
    AUTO_VECTOR slices list = {0};
    for (size_t i = 0; i < document->folded->stacks.count; i++)
        slices_add(&list, order[i], nodes[order[i]].weight);
    profile_print(document, name, &list);
}

/* Each sample keeps its weight, so one that stands for more than its length delays those after it,
 * up to the next gap. */
static void track_print(const struct document *document, const struct track *track) {
    const struct answer *answer = document->answer;
    AUTO_VECTOR slices list = {0};
    int64_t reached_us = 0;
    TRACK_FOREACH(event, track) {
        int64_t gap_us =
            (event->extent.start_ns - answer->covered.start_ns) / NS_PER_US - reached_us;
        if (answer_is_time(answer) && gap_us >= GAP_MIN_US) {
            slices_add(&list, 0, gap_us);
            reached_us += gap_us;
        }
        slices_add(&list, document->lines[event->sample - answer->profile->samples.items],
                   event->total);
        reached_us += (int64_t)event->total;
    }
    profile_print(document, thread_title(answer->profile, track->thread).text, &list);
}

static bool has_times(const struct profile *profile) {
    bool recorded = false, kept = false;
    VECTOR_FOREACH(window, &profile->windows)
        recorded |= window->has_times;
    VECTOR_FOREACH(sample, &profile->samples)
        kept |= sample->timed;
    return recorded && kept;
}

void speedscope_write(const struct answer *answer, const struct fold_options *options,
                      const char *title, FILE *out) {
    AUTO_FREE uint32_t *lines = xcalloc(answer->profile->samples.count, sizeof(*lines));
    AUTO(profile) *folded = profile_fold_lines(answer->profile, options, lines);
    AUTO(tracks) *tracks = has_times(answer->profile) ? tracks_new(answer->profile) : NULL;
    size_t threads = tracks ? tracks->list.count : 0;
    struct document document = {out, answer, folded, lines};

    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
          "\"exporter\":\"lookback@" LOOKBACK_VERSION "\",\n\"name\":",
          out);
    json_write_string(title, out);
    fprintf(out, ",\n\"activeProfileIndex\":%d,\n\"shared\":{\"frames\":[", threads == 1);
    frames_print(folded, out);
    fputs("]},\n\"profiles\":[", out);
    AUTO_FREE char *name = xasprintf("%s%s", title, threads ? ", summed" : "");
    sum_print(&document, name);
    for (size_t i = 0; i < threads; i++) {
        fputs(",\n", out);
        track_print(&document, &tracks->list.items[i]);
    }
    fputs("]}\n", out);
}
