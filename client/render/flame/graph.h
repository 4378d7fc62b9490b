/* What flame.c prepares, and the writers turn into a file. */
#pragma once

#include "client/render/flame/columns.h"
#include "client/render/flame/flame.h"
#include "client/render/flame/tree.h"

/* In a differential graph, a sample's span is its side. */
struct flame_change {
    bool shares; /* scaling gives shares of the total; else weights per second */
    double scales[SIDES];
    double *totals[SIDES]; /* for each node, scaled */
    uint8_t *tones;        /* for each node */
};

struct flame_graph {
    const struct flame_options *options;
    const struct flame_tree *tree;
    const char *probe, *title, *subtitle; /* valid UTF-8 without control characters */
    bool reversed;                        /* the tree is merged from the leaves */
    struct columns columns;
    const struct flame_change *change; /* or NULL */
    const struct functions *functions; /* before folding, with their modules; only for a page */
};

static inline bool graph_has(const struct flame_graph *graph, enum kind kind) {
    return graph->options->kinds & 1U << kind;
}

static inline const struct kind_info *scene_kind(const struct flame_graph *graph) {
    return kind_of_parts(graph->options->kinds);
}

/* A script element with the JSON that web/data.d.ts describes, for HTML and XML alike. */
void graph_write_data(FILE *out, const struct flame_graph *graph);
void graph_write_svg(FILE *out, const struct flame_graph *graph);
