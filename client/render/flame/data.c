/* The graph as JSON, written by hand because it holds millions of numbers. */
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "client/render/flame/graph.h"

/* A JSON array of numbers that is being written, through a buffer. */
struct numbers {
    FILE *out;
    bool started;
    size_t size;
    char text[16384];
};

#define NUMBER_TEXT_MAX sizeof(",18446744073709551615")

static void numbers_open(struct numbers *numbers, FILE *out, const char *key) {
    numbers->out = out;
    numbers->started = false;
    numbers->size = 0;
    fprintf(out, "\"%s\":[", key);
}

static inline void numbers_add(struct numbers *numbers, uint64_t value) {
    if (numbers->size + NUMBER_TEXT_MAX > sizeof(numbers->text)) {
        fwrite(numbers->text, 1, numbers->size, numbers->out);
        numbers->size = 0;
    }
    char *at = numbers->text + numbers->size;
    *at = ',';
    at += numbers->started;
    numbers->started = true;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        at++;
    numbers->size = at + 1 - numbers->text;
    do
        *at-- = (char)('0' + value % 10);
    while (value /= 10);
}

static void numbers_close(struct numbers *numbers, const char *after) {
    fwrite(numbers->text, 1, numbers->size, numbers->out);
    fprintf(numbers->out, "]%s", after);
}

/* Nothing in it can end the script element, or mean anything else to HTML or XML. */
static void string_write(FILE *out, const char *before, const char *text) {
    fputs(before, out);
    putc('"', out);
    for (;; text++) {
        size_t plain = strcspn(text, "\"\\<>&");
        fwrite(text, 1, plain, out);
        text += plain;
        if (!*text)
            break;
        fprintf(out, "\\u%04x", *text);
    }
    putc('"', out);
}

static const char *boolean(bool value) {
    return value ? "true" : "false";
}

static void palette_write(FILE *out) {
    for (enum role role = 0; role < ROLE_COUNT; role++)
        string_write(out, role ? "," : "\"roles\":[", role_names[role]);
    fputs("],\n\"palette\":{", out);
    for (enum color palette = 0; palette < COLOR_COUNT; palette++) {
        string_write(out, palette ? "," : "", color_names[palette]);
        for (enum role role = 0; role < ROLE_COUNT; role++) {
            fputs(role ? "]," : ":[", out);
            for (unsigned shade = 0; shade < SHADE_COUNT; shade++)
                string_write(out, shade ? "," : "[", palette_color(palette, role, shade).text);
        }
        fputs("]]", out);
    }
    fputs("},\n", out);
}

static void kinds_write(FILE *out, const struct flame_graph *graph) {
    const char *start = "\"kinds\":[{\"name\":";
    KIND_ROW_FOREACH(kind) {
        if (kind->parts & ~(graph->options->offered | graph->options->kinds))
            continue;
        string_write(out, MOVE(start) ?: ",{\"name\":", kind->name);
        string_write(out, ",\"button\":", kind->button);
        string_write(out, ",\"tooltip\":",
                     (kind->parts == 1U << KIND_CALLS ? graph->probe : NULL) ?: kind->tooltip);
        string_write(out, ",\"unit\":", kind->unit ?: "");
        string_write(out, ",\"singular\":", kind->singular ?: "");
        string_write(out, ",\"rate\":", kind->short_rate);
        string_write(out, ",\"color\":", color_names[kind->color]);
        fprintf(out, ",\"parts\":%u}", kind->parts);
    }
    fputs("],\n", out);
}

static void tree_write(FILE *out, const struct flame_tree *tree) {
    struct numbers numbers;
    for (size_t i = 0; i < tree->functions.count; i++)
        string_write(out, i ? "," : "\"functions\":{\"name\":[", tree->functions.items[i].name);
    fputs("],\n", out);
    numbers_open(&numbers, out, "role");
    VECTOR_FOREACH(function, &tree->functions)
        numbers_add(&numbers, function->role);
    numbers_close(&numbers, ",\n");
    numbers_open(&numbers, out, "shade");
    VECTOR_FOREACH(function, &tree->functions)
        numbers_add(&numbers, function->shade);
    numbers_close(&numbers, "},\n\"nodes\":{");

    numbers_open(&numbers, out, "depth");
    VECTOR_FOREACH(node, &tree->nodes)
        numbers_add(&numbers, node->depth);
    numbers_close(&numbers, ",\n");
    numbers_open(&numbers, out, "function");
    VECTOR_FOREACH(node, &tree->nodes)
        numbers_add(&numbers, node->function);
    numbers_close(&numbers, "},\n");
}

static void libc_write(FILE *out, const struct functions *functions) {
    fputs("\"libc\":[", out);
    size_t written = 0;
    VECTOR_FOREACH(function, &functions->list)
        if (function_is_in_libc(function))
            string_write(out, written++ ? "," : "", function->name);
    fputs("],\n", out);
}

static void samples_write(FILE *out, const struct flame_graph *graph) {
    struct numbers numbers;
    numbers_open(&numbers, out, "samples");
    VECTOR_FOREACH(sample, &graph->tree->profile->samples) {
        numbers_add(&numbers, graph->tree->node_of_stack[sample->stack]);
        numbers_add(&numbers, sample->span);
        numbers_add(&numbers, 2 * sample->kind + reason_is_idle(sample->reason));
        numbers_add(&numbers, sample->total);
    }
    numbers_close(&numbers, "");
}

static void timeline_write(FILE *out, const struct columns *columns) {
    fputs("\"timeline\":{\"columns\":[", out);
    VECTOR_FOREACH(span, &columns->spans) {
        time_t start = span->start_ns / NS_PER_S;
        struct tm local = {0};
        localtime_r(&start, &local);
        fprintf(out, "%s{\"start\":%" PRId64 ",\"end\":%" PRId64 ",\"utcOffset\":%ld}",
                span == columns->spans.items ? "" : ",", span->start_ns / NS_PER_MS,
                span->end_ns / NS_PER_MS, local.tm_gmtoff * 1000);
    }
    fputs("]},\n", out);
}

static void change_write(FILE *out, const struct flame_change *change, size_t nodes) {
    fprintf(out, "\"diff\":{\"shares\":%s,\"scales\":[%.17g,%.17g],", boolean(change->shares),
            change->scales[BEFORE], change->scales[AFTER]);
    for (unsigned tone = 0; tone <= TONE_NEW; tone++)
        string_write(out, tone ? "," : "\"colors\":[", tone_color(tone).text);
    fputs("],", out);
    struct numbers numbers;
    numbers_open(&numbers, out, "tones");
    for (size_t node = 0; node < nodes; node++)
        numbers_add(&numbers, change->tones[node]);
    numbers_close(&numbers, "},\n");
}

void graph_write_data(FILE *out, const struct flame_graph *graph) {
    const struct flame_options *options = graph->options;
    fputs("<script id=\"data\" type=\"application/json\">", out);
    string_write(out, "{\"title\":", graph->title);
    string_write(out, ",\"subtitle\":", graph->subtitle);
    string_write(out, ",\"unit\":", options->counts ? "counts" : "microseconds");
    string_write(out, ",\"start\":{\"kind\":", scene_kind(graph)->name);
    fprintf(out, ",\"idle\":%s,\"reverse\":%s,\"icicle\":%s},\"reversed\":%s,\"labels\":%zu,\n",
            boolean(!options->no_idle), boolean(options->reverse), boolean(options->icicle),
            boolean(graph->reversed), options->by.count);
    kinds_write(out, graph);
    palette_write(out);
    tree_write(out, graph->tree);
    if (graph->functions)
        libc_write(out, graph->functions);
    if (graph->columns.spans.count)
        timeline_write(out, &graph->columns);
    if (graph->change)
        change_write(out, graph->change, graph->tree->nodes.count);
    samples_write(out, graph);
    fputs("}</script>\n", out);
}
