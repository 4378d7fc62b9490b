#include <math.h>
#include <string.h>

#include "client/render/flame/assets.h"
#include "client/render/flame/graph.h"

static struct profile *fold(const struct profile *profile, const struct flame_options *options) {
    struct fold_options fold_options = {.by = options->by, .wakers = options->wakers};
    return profile_fold(profile, &fold_options);
}

/* Replace a profile by its reverse, or by one with a column in place of each span. */
static void rearrange(struct profile **folded, const uint32_t *columns, bool reverse) {
    AUTO(profile) *old = *folded;
    *folded = profile_new();
    flame_copy_samples(*folded, old, columns, reverse);
}

/* The titles may quote names and paths, so they are made safe as names are, and kept there. */
static struct scene scene_of(struct profile *folded, const struct flame_tree *tree,
                             const struct flame_options *options, const char *title) {
    struct scene scene = {.options = options, .tree = tree};
    title = options->title ?: title ?: scene_kind(&scene)->title;
    scene.title = profile_string(folded, profile_add_string(folded, title));
    scene.subtitle = profile_string(folded, profile_add_string(folded, options->subtitle ?: ""));
    return scene;
}

void flame_write_svg(FILE *out, const struct profile *profile,
                     const struct flame_options *options) {
    AUTO(profile) *folded = fold(profile, options);
    if (options->reverse)
        rearrange(&folded, NULL, true);
    AUTO(flame_tree) *tree = flame_tree_new(folded);
    struct scene scene = scene_of(folded, tree, options, NULL);
    scene.reversed = options->reverse;
    scene_write_svg(out, &scene);
}

/* Each node's sum of the totals on one side, or of the counts. The caller frees the array. */
static double *side_sums(const struct flame_tree *tree, enum side side, bool counts) {
    double *sums = xcalloc(tree->nodes.count, sizeof(*sums));
    VECTOR_FOREACH(sample, &tree->profile->samples)
        if (sample->span == side)
            sums[tree->node_of_stack[sample->stack]] +=
                (double)(counts ? sample->count : sample->total);
    flame_tree_accumulate(tree, sums);
    return sums;
}

static void change_clear(struct change *change) {
    free(change->totals[SIDE_BEFORE]);
    free(change->totals[SIDE_AFTER]);
    free(change->tones);
}

static struct change change_of(const struct flame_tree *tree, const struct flame_diff *diff) {
    double *before = side_sums(tree, SIDE_BEFORE, false);
    double *after = side_sums(tree, SIDE_AFTER, false);
    AUTO_FREE double *before_counts = side_sums(tree, SIDE_BEFORE, true);
    AUTO_FREE double *after_counts = side_sums(tree, SIDE_AFTER, true);
    bool shares = diff->before_seconds <= 0 || diff->after_seconds <= 0;
    struct change change = {
        .shares = shares,
        .scales = {1 / (shares ? fmax(before[0], 1) : diff->before_seconds),
                   1 / (shares ? fmax(after[0], 1) : diff->after_seconds)},
        .totals = {before, after},
        .tones = xcalloc(tree->nodes.count, sizeof(*change.tones)),
    };
    for (size_t node = 0; node < tree->nodes.count; node++) {
        struct flame_weight was = {(uint64_t)before[node], (uint64_t)before_counts[node]};
        struct flame_weight is = {(uint64_t)after[node], (uint64_t)after_counts[node]};
        bool noise = diff->is_noise && diff->is_noise(was, is, diff->context);
        before[node] *= change.scales[SIDE_BEFORE];
        after[node] *= change.scales[SIDE_AFTER];
        change.tones[node] = noise ? TONE_UNCHANGED : tone_of(before[node], after[node]);
    }
    return change;
}

void flame_write_diff(FILE *out, const struct flame_diff *diff,
                      const struct flame_options *options) {
    const struct profile *sides[SIDE_COUNT] = {diff->before, diff->after};
    AUTO(profile) *both = profile_new();
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        AUTO(profile) *folded = fold(sides[side], options);
        AUTO_FREE uint32_t *spans = xcalloc(folded->spans.count + 1, sizeof(*spans));
        for (size_t i = 0; i <= folded->spans.count; i++)
            spans[i] = side;
        flame_copy_samples(both, folded, spans, options->reverse);
    }
    AUTO(flame_tree) *tree = flame_tree_new(both);
    CLEANUP(change_clear) struct change change = change_of(tree, diff);
    struct scene scene = scene_of(both, tree, options, "What changed");
    scene.reversed = options->reverse;
    scene.change = &change;
    scene_write_svg(out, &scene);
}

/* Write a template up to a mark that it has, and return what follows the mark. */
static const char *template_write(FILE *out, const char *template, const char *mark) {
    const char *found = strstr(template, mark);
    fwrite(template, 1, found - template, out);
    return found + strlen(mark);
}

void flame_write_html(FILE *out, const struct profile *profile,
                      const struct flame_options *options) {
    AUTO(profile) *folded = fold(profile, options);
    CLEANUP(columns_clear) struct columns columns = columns_of(folded);
    if (columns.of_span)
        rearrange(&folded, columns.of_span, false);
    AUTO(flame_tree) *tree = flame_tree_new(folded);
    struct scene scene = scene_of(folded, tree, options, "Flame graph");
    scene.columns = columns;
    AUTO(functions) *functions = functions_new(profile);
    scene.functions = functions;

    const char *rest = template_write(out, asset_page_html, "<!-- style -->");
    fprintf(out, "<style>\n%s</style>", asset_page_css);
    rest = template_write(out, rest, "<!-- script -->");
    scene_write_data(out, &scene);
    fprintf(out, "<script>\n\"use strict\";\n%s</script>%s", asset_page_js, rest);
}
