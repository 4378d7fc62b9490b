/* The SVG as it is without its script: a picture for documents and image viewers. In a browser,
 * web/svg.js draws the frames again by the same rules. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/units.h"
#include "client/render/flame/assets.h"
#include "client/render/flame/graph.h"

/* In pixels. The scripts have those that they need under the same names. */
#define WIDTH 1200
#define MARGIN 12
#define HEADER_HEIGHT 72
#define ROW_HEIGHT 18
#define ROWS_MIN 8
#define FRAME_WIDTH_MIN 0.5
#define LABEL_WIDTH_MIN 30
#define LABEL_PADDING 4
#define LETTER_WIDTH 6.63

/* A node, or a bundle of siblings that are each too narrow to draw. */
struct box {
    uint32_t node;    /* a bundle's first */
    uint32_t bundled; /* how many, or 0 for a node */
    double x, total, waiting;
};

struct picture {
    const struct flame_graph *graph;
    /* For each node: its width in units of weight, and the part of that spent waiting. */
    double *totals, *waiting;
    double scale; /* pixels for one of weight */
    VECTOR(struct box) boxes;
    unsigned height;
};

static void picture_weigh(struct picture *picture) {
    const struct flame_tree *tree = picture->graph->tree;
    const struct flame_change *change = picture->graph->change;
    double *totals = picture->totals, *waiting = picture->waiting;
    AUTO_FREE double *befores = xcalloc(change ? tree->nodes.count : 1, sizeof(double));
    VECTOR_FOREACH(sample, &tree->profile->samples) {
        if (!change && !graph_has(picture->graph, sample->kind))
            continue;
        uint32_t node = tree->node_of_stack[sample->stack];
        double weight = (double)sample->total * (change ? change->scales[sample->span] : 1);
        if (change && sample->span == BEFORE)
            befores[node] += weight;
        else
            totals[node] += weight;
        if (!change && sample->kind == KIND_OFFCPU)
            waiting[node] += weight;
    }
    for (size_t node = 0; change && node < tree->nodes.count; node++)
        totals[node] = fmax(totals[node], befores[node]);
    flame_tree_accumulate(tree, totals);
    if (graph_has(picture->graph, KIND_OFFCPU))
        flame_tree_accumulate(tree, waiting);
}

static void box_add(struct picture *picture, struct box box) {
    if (box.total * picture->scale >= FRAME_WIDTH_MIN)
        VECTOR_PUSH(&picture->boxes, box);
}

/* From left to right: those that only ran, those that also waited, those that only waited. */
static void children_place(struct picture *picture, struct box parent) {
    const struct flame_node *nodes = picture->graph->tree->nodes.items;
    struct box bundle = {0};
    double x = parent.x;
    for (int class = 0; class < 3; class ++)
        for (uint32_t at = parent.node + 1; at < nodes[parent.node].end; at = nodes[at].end) {
            struct box box = {at, 0, x, picture->totals[at], picture->waiting[at]};
            if ((box.waiting > 0) + (box.waiting == box.total) != class)
                continue;
            x += box.total * picture->scale;
            if (box.total * picture->scale >= FRAME_WIDTH_MIN) {
                box_add(picture, bundle);
                box_add(picture, box);
                bundle = (struct box){0};
                continue;
            }
            if (!bundle.bundled)
                bundle = (struct box){.node = at, .x = box.x};
            bundle.bundled++;
            bundle.total += box.total;
            bundle.waiting += box.waiting;
        }
    box_add(picture, bundle);
}

static void picture_lay_out(struct picture *picture) {
    unsigned rows = ROWS_MIN;
    if (picture->totals[0] > 0)
        picture->scale = (WIDTH - 2 * MARGIN) / picture->totals[0];
    box_add(picture, (struct box){0, 0, MARGIN, picture->totals[0], picture->waiting[0]});
    for (size_t i = 0; i < picture->boxes.count; i++) {
        struct box box = picture->boxes.items[i];
        rows = MAX(rows, picture->graph->tree->nodes.items[box.node].depth + 1);
        if (!box.bundled)
            children_place(picture, box);
    }
    picture->height = HEADER_HEIGHT + rows * ROW_HEIGHT + MARGIN;
}

static void text_write(FILE *out, const char *text, size_t length) {
    for (const char *at = text; at < text + length; at++)
        if (*at == '<' || *at == '>' || *at == '&')
            fprintf(out, "&#%d;", *at);
        else
            putc_unlocked(*at, out);
}

/* The bytes in the first letters of UTF-8 text. */
static size_t letters_length(const char *text, size_t letters) {
    size_t length = 0;
    while (text[length] && ((text[length] & 0xc0) == 0x80 || letters-- > 0))
        length++;
    return length;
}

/* The bytes of a leading "org/" or "std::", or of "java.util." before a capital; else 0. */
static size_t qualifier_length(const char *name) {
    for (const char *at = name; *at; at++) {
        if ((at[0] == '/' && at[1]) || (at[0] == '.' && isupper((uint8_t)at[1])))
            return at + 1 - name;
        if (at[0] == ':' && at[1] == ':' && at[2])
            return at + 2 - name;
        if (*at & 0x80 || !(isalnum((uint8_t)*at) || strchr("_.$-", *at)))
            break;
    }
    return 0;
}

static bool fits(const char *text, size_t letters) {
    return !text[letters_length(text, letters)];
}

static void label_write(FILE *out, const char *name, double x, unsigned y, double width) {
    size_t room = (size_t)((width - 2 * LABEL_PADDING) / LETTER_WIDTH);
    /* The end of a qualified name says more than its package or namespace. */
    const char *rest = name;
    if (!fits(name, room))
        while (!fits(rest, room - 1) && qualifier_length(rest))
            rest += qualifier_length(rest);
    bool cut = !fits(rest, room - (rest != name));
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\">", x + LABEL_PADDING, y + 12.5);
    fputs(rest != name && !cut ? "…" : "", out);
    text_write(out, rest, letters_length(rest, room - cut));
    fputs(cut ? "…</text>" : "</text>", out);
}

static void weight_write(FILE *out, const struct flame_graph *graph, double weight) {
    const char *per = graph->change ? "/s" : "";
    if (graph->change && graph->change->shares)
        fprintf(out, "%.2f%%", 100 * weight);
    else if (kind_is_of_bytes(scene_kind(graph)))
        fprintf(out, "%s%s", size_text(llround(weight)).text, per);
    else if (scene_kind(graph)->unit)
        fprintf(out, "%.0f %s%s", weight, scene_kind(graph)->unit, per);
    else if (graph->options->counts)
        fprintf(out, "%.0f%s", weight, per);
    else
        fprintf(out, "%s%s", duration_text(llround(weight * NS_PER_US)).text, per);
}

static void title_write(FILE *out, const struct picture *picture, const struct box *box,
                        const char *name) {
    const struct flame_graph *graph = picture->graph;
    if (box->bundled) {
        fprintf(out, "<title>%u narrow frames</title>", box->bundled);
        return;
    }
    fputs("<title>", out);
    text_write(out, name, strlen(name));
    fputs(" (", out);
    if (graph->change) {
        weight_write(out, graph, graph->change->totals[BEFORE][box->node]);
        fputs(" → ", out);
        weight_write(out, graph, graph->change->totals[AFTER][box->node]);
    } else {
        weight_write(out, graph, box->total);
        fprintf(out, ", %.2f%%", 100 * box->total / picture->totals[0]);
    }
    fputs(")</title>", out);
}

static void rect_write(FILE *out, double x, unsigned y, double width, struct rgb color) {
    fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\"%s fill=\"%s\"/>", x, y,
            width, ROW_HEIGHT - 1, width > 6 ? " rx=\"2\"" : "", color.text);
}

static void box_write(FILE *out, const struct picture *picture, const struct box *box) {
    const struct flame_graph *graph = picture->graph;
    const struct flame_change *change = graph->change;
    const struct flame_node *node = &graph->tree->nodes.items[box->node];
    const struct flame_function *function = &graph->tree->functions.items[node->function];
    unsigned y = graph->options->icicle ? HEADER_HEIGHT + node->depth * ROW_HEIGHT
                                        : picture->height - MARGIN - (node->depth + 1) * ROW_HEIGHT;
    double width = box->total * picture->scale, filled = width > 3 ? width - 1 : width;
    bool vanished = change && change->totals[AFTER][box->node] == 0;
    enum color palette = box->waiting > 0 ? COLOR_COOL : scene_kind(graph)->color;

    fputs(box->bundled ? "<g class=\"faded\">" : vanished ? "<g class=\"vanished\">" : "<g>", out);
    title_write(out, picture, box, function->name);
    rect_write(out, box->x, y, filled,
               change ? tone_color(change->tones[box->node])
                      : palette_color(palette, function->role, function->shade));
    if (box->waiting > 0 && box->waiting < box->total)
        rect_write(out, box->x, y, filled * (1 - box->waiting / box->total),
                   palette_color(COLOR_WARM, function->role, function->shade));
    if (!box->bundled && width >= LABEL_WIDTH_MIN)
        label_write(out, function->name, box->x, y, width);
    fputs("</g>\n", out);
}

/* Returns where the next entry goes. */
static size_t legend_entry_write(FILE *out, size_t x, const char *name, const struct rgb *colors,
                                 size_t count) {
    for (size_t i = 0; i < count; i++, x += 12)
        fprintf(out, "<rect x=\"%zu\" y=\"54\" width=\"10\" height=\"10\" rx=\"2\" fill=\"%s\"/>",
                x, colors[i].text);
    fprintf(out, "<text x=\"%zu\" y=\"63\">%s</text>\n", x + 3, name);
    return x + 7 * strlen(name) + 18;
}

static void legend_write(FILE *out, const struct flame_graph *graph) {
    bool wall = graph_has(graph, KIND_CPU) && graph_has(graph, KIND_OFFCPU),
         present[ROLE_COUNT] = {0};
    VECTOR_FOREACH(function, &graph->tree->functions)
        present[function->role] = true;
    size_t x = MARGIN;
    for (enum role role = 0; role < ROLE_PROCESS; role++) {
        struct rgb colors[2];
        size_t count = 0;
        if (!graph_has(graph, KIND_OFFCPU) || (wall && role != ROLE_WAKER))
            colors[count++] = palette_color(scene_kind(graph)->color, role, 0);
        if (graph_has(graph, KIND_OFFCPU))
            colors[count++] = palette_color(COLOR_COOL, role, 0);
        if (present[role])
            x = legend_entry_write(out, x, role_names[role], colors, count);
    }
    if (wall)
        legend_entry_write(out, x, "warm is running, cool is waiting", NULL, 0);
}

static void change_legend_write(FILE *out, const struct flame_change *change) {
    struct rgb grew[] = {tone_color(TONE_UNCHANGED + 3), tone_color(TONE_NEW)};
    struct rgb shrank[] = {tone_color(TONE_UNCHANGED - 3), tone_color(0)};
    struct rgb same = tone_color(TONE_UNCHANGED);
    size_t x = legend_entry_write(out, MARGIN, "grew, or is new", grew, LENGTH(grew));
    x = legend_entry_write(out, x, "shrank, or vanished", shrank, LENGTH(shrank));
    x = legend_entry_write(out, x, "no clear change", &same, 1);
    legend_entry_write(out, x,
                       change->shares ? "a stack is as wide as the larger of its two shares"
                                      : "a stack is as wide as the larger of its two rates",
                       NULL, 0);
}

static void header_write(FILE *out, const struct flame_graph *graph) {
    fprintf(out, "<g id=\"header\">\n<rect width=\"100%%\" height=\"%d\" fill=\"#fff\"/>\n",
            HEADER_HEIGHT - 2);
    fprintf(out, "<text id=\"title\" x=\"%d\" y=\"25\">", MARGIN);
    text_write(out, graph->title, strlen(graph->title));
    fprintf(out, "</text>\n<text id=\"subtitle\" x=\"%d\" y=\"45\">", MARGIN);
    text_write(out, graph->subtitle, strlen(graph->subtitle));
    fputs("</text>\n", out);
    if (graph->change)
        change_legend_write(out, graph->change);
    else
        legend_write(out, graph);
    fputs("</g>\n", out);
}

void graph_write_svg(FILE *out, const struct flame_graph *graph) {
    AUTO_FREE double *totals = xcalloc(graph->tree->nodes.count, sizeof(*totals));
    AUTO_FREE double *waiting = xcalloc(graph->tree->nodes.count, sizeof(*waiting));
    struct picture picture = {graph, totals, .waiting = waiting};
    picture_weigh(&picture);
    picture_lay_out(&picture);

    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" id=\"flame\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\">\n<style>\n%s</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n<g id=\"frames\">\n",
            WIDTH, picture.height, WIDTH, picture.height, asset_svg_css);
    VECTOR_FOREACH(box, &picture.boxes)
        box_write(out, &picture, box);
    fputs("</g>\n", out);
    if (!picture.boxes.count)
        fputs("<text id=\"empty\" x=\"50%\" y=\"60%\" text-anchor=\"middle\">No stacks</text>\n",
              out);
    header_write(out, graph);
    graph_write_data(out, graph);
    fprintf(out, "<script><![CDATA[\n\"use strict\";\n%s]]></script>\n</svg>\n", asset_svg_js);
    VECTOR_FREE(&picture.boxes);
}
