#include <string.h>

#include "client/render/flame/assets.h"
#include "client/render/flame/graph.h"
#include "profile/folded.h"

static struct profile *fold(const struct profile *profile, const struct flame_options *options) {
    return profile_fold(profile, &(struct fold_options){options->by, .wakers = options->wakers});
}

/* Replace a profile by its reverse, or by one with a column in place of each span. */
static void rearrange(struct profile **folded, const uint32_t *columns, bool reverse) {
    AUTO(profile) *old = *folded;
    *folded = profile_new();
    flame_copy_samples(*folded, old, columns, reverse);
}

/* The titles may quote names and paths, so they are made safe as names are, and kept there. */
static struct flame_graph graph_of(struct profile *folded, const struct flame_tree *tree,
                                   const struct flame_options *options, const char *title) {
    struct flame_graph graph = {.options = options, .tree = tree};
    title = options->title ?: title ?: (options->kinds == 1U << KIND_CALLS ? options->probe : NULL) ?: scene_kind(&graph)->title;
    graph.title = profile_string(folded, profile_add_string(folded, title));
    graph.probe = options->probe ? profile_keep_string(folded, options->probe) : NULL;
    graph.subtitle = profile_string(folded, profile_add_string(folded, options->subtitle ?: ""));
    return graph;
}

void flame_write_svg(FILE *out, const struct profile *profile,
                     const struct flame_options *options) {
    AUTO(profile) *folded = fold(profile, options);
    if (options->reverse)
        rearrange(&folded, NULL, true);
    AUTO(flame_tree) *tree = flame_tree_new(folded);
    struct flame_graph graph = graph_of(folded, tree, options, NULL);
    graph.reversed = options->reverse;
    graph_write_svg(out, &graph);
}

/* Each node's total on one side. The caller frees the array. */
static double *side_totals(const struct flame_tree *tree, unsigned side) {
    double *sums = xcalloc(tree->nodes.count, sizeof(*sums));
    VECTOR_FOREACH(sample, &tree->profile->samples)
        if (sample->span == side)
            sums[tree->node_of_stack[sample->stack]] += (double)sample->total;
    flame_tree_accumulate(tree, sums);
    return sums;
}

static void change_clear(struct flame_change *change) {
    free(change->totals[BEFORE]);
    free(change->totals[AFTER]);
    free(change->tones);
}

static struct flame_change change_of(const struct flame_tree *tree,
                                     const struct comparison *comparison, bool color_noise) {
    const struct side *sides = comparison->sides;
    double *before = side_totals(tree, BEFORE), *after = side_totals(tree, AFTER);
    struct flame_change change = {
        .shares = comparison->shares,
        .scales = {1 / sides[BEFORE].exposure, 1 / sides[AFTER].exposure},
        .totals = {before, after},
        .tones = xcalloc(tree->nodes.count, sizeof(*change.tones)),
    };
    size_t trials =
        sides[BEFORE].answer->profile->samples.count + sides[AFTER].answer->profile->samples.count;
    for (size_t node = 0; node < tree->nodes.count; node++) {
        uint64_t weights[SIDES] = {(uint64_t)before[node], (uint64_t)after[node]};
        bool noise = !color_noise && comparison_is_noise(comparison, weights, trials);
        before[node] *= change.scales[BEFORE];
        after[node] *= change.scales[AFTER];
        change.tones[node] = noise ? TONE_UNCHANGED : tone_of(before[node], after[node]);
    }
    return change;
}

void flame_write_diff(FILE *out, const struct comparison *comparison, bool color_noise,
                      const struct flame_options *options) {
    AUTO(profile) *both = profile_new();
    for (int side = 0; side < SIDES; side++) {
        AUTO(profile) *folded = fold(comparison->sides[side].answer->profile, options);
        AUTO_FREE uint32_t *spans = xcalloc(folded->spans.count + 1, sizeof(*spans));
        for (size_t i = 0; i <= folded->spans.count; i++)
            spans[i] = side;
        flame_copy_samples(both, folded, spans, options->reverse);
    }
    AUTO(flame_tree) *tree = flame_tree_new(both);
    CLEANUP(change_clear) struct flame_change change = change_of(tree, comparison, color_noise);
    struct flame_graph graph = graph_of(both, tree, options, "What changed");
    graph.reversed = options->reverse;
    graph.change = &change;
    graph_write_svg(out, &graph);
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
    CLEANUP(columns_clear) struct columns columns = columns_of(folded, options->covered);
    if (columns.of_span)
        rearrange(&folded, columns.of_span, false);
    AUTO(flame_tree) *tree = flame_tree_new(folded);
    struct flame_graph graph = graph_of(folded, tree, options, "Flame graph");
    graph.columns = columns;
    AUTO(functions) *functions = functions_new(profile);
    graph.functions = functions;

    const char *rest = template_write(out, asset_page_html, "<!-- style -->");
    fprintf(out, "<style>\n%s</style>", asset_page_css);
    rest = template_write(out, rest, "<!-- script -->");
    graph_write_data(out, &graph);
    fprintf(out, "<script>\n\"use strict\";\n%s</script>%s", asset_page_js, rest);
}
