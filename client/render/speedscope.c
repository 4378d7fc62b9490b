/* The document is printed as it is made: as json-c objects, a large one would take gigabytes. */
#include "client/render/speedscope.h"

#include <inttypes.h>

#include "client/render/json.h"
#include "profile/folded.h"

static void string_print(const char *text, FILE *out) {
    AUTO_JSON *string = json_object_new_string(text);
    fputs(json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE), out);
}

static void frames_print(const struct profile *folded, FILE *out) {
    for (size_t i = 1; i < folded->frames.count; i++) {
        const struct frame *frame = &folded->frames.items[i];
        AUTO_FREE char *name =
            xasprintf("%s%s", profile_string(folded, frame->name), frame_suffix(frame->kind));
        fputs(i > 1 ? ",\n{\"name\":" : "\n{\"name\":", out);
        string_print(name, out);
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

static void samples_print(const struct profile *folded, const struct node *nodes,
                          const uint32_t *order, FILE *out) {
    AUTO_VECTOR VECTOR(uint32_t) frames = {0};
    const char *separator = "";
    for (size_t i = 0; i < folded->stacks.count; i++) {
        if (!nodes[order[i]].weight)
            continue;
        for (uint32_t at = order[i]; at; at = folded->stacks.items[at].parent)
            VECTOR_PUSH(&frames, folded->stacks.items[at].frame - 1);
        fprintf(out, "%s\n[", separator);
        while (frames.count--)
            fprintf(out, "%" PRIu32 "%s", frames.items[frames.count], frames.count ? "," : "");
        frames.count = 0;
        fputc(']', out);
        separator = ",";
    }
}

void speedscope_write(const struct profile *folded, const char *title, const char *unit,
                      FILE *out) {
    AUTO_FREE struct node *nodes = xcalloc(folded->stacks.count, sizeof(*nodes));
    AUTO_FREE uint32_t *order = depth_first_order(folded, nodes);
    uint64_t total = 0;
    VECTOR_FOREACH(sample, &folded->samples) {
        nodes[sample->stack].weight += sample->total;
        total += sample->total;
    }

    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
          "\"exporter\":\"lookback@" LOOKBACK_VERSION "\",\n\"name\":",
          out);
    string_print(title, out);
    fputs(",\n\"shared\":{\"frames\":[", out);
    frames_print(folded, out);
    fputs("]},\n\"profiles\":[{\"type\":\"sampled\",\"name\":", out);
    string_print(title, out);
    fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\n\"samples\":[", unit,
            total);
    samples_print(folded, nodes, order, out);
    fputs("],\n\"weights\":[", out);
    const char *separator = "";
    for (size_t i = 0; i < folded->stacks.count; i++)
        if (nodes[order[i]].weight) {
            fprintf(out, "%s%" PRIu64, separator, nodes[order[i]].weight);
            separator = ",";
        }
    fputs("]}]}\n", out);
}
