/* What flame.c prepares, and the writers turn into a file. */
#pragma once

#include "client/analysis/functions.h"
#include "client/render/flame/columns.h"
#include "client/render/flame/flame.h"
#include "client/render/flame/tree.h"

enum side {
    SIDE_BEFORE,
    SIDE_AFTER,
    SIDE_COUNT,
};

/* In a differential graph, a sample's span is its side. */
struct change {
    bool shares; /* what scaling gives; else the weight for each second */
    double scales[SIDE_COUNT];
    double *totals[SIDE_COUNT]; /* for each node, scaled */
    uint8_t *tones;             /* for each node */
};

struct scene {
    const struct flame_options *options;
    const struct flame_tree *tree;
    const char *title, *subtitle; /* valid UTF-8 without control characters */
    bool reversed;                /* whether the tree is */
    struct columns columns;
    const struct change *change;       /* or NULL */
    const struct functions *functions; /* before folding, with their modules; only for a page */
};

static inline bool scene_has(const struct scene *scene, enum kind kind) {
    return scene->options->kinds & 1U << kind;
}

static inline const struct kind_info *scene_kind(const struct scene *scene) {
    return kind_of_parts(scene->options->kinds);
}

/* A script element with the JSON that web/data.d.ts describes, for HTML and XML alike. */
void scene_write_data(FILE *out, const struct scene *scene);
void scene_write_svg(FILE *out, const struct scene *scene);
