#include "client/analysis/call_tree.h"

#include <fnmatch.h>

/* In a node's key, sets a process's name apart from the functions. */
#define PROCESS_BIT (1U << 31)

struct builder {
    const struct functions *functions;
    struct call_tree *tree;
    struct table children;
    bool *chosen;          /* for each function */
    VECTOR(uint32_t) path; /* the current sample's functions, from the leaf */
};

/* Mark the functions that the pattern names, and return the one that stands for them. */
static struct function choose_functions(struct builder *builder, const char *pattern) {
    const struct functions *functions = builder->functions;
    struct function root = {pattern, "", .kind = FRAME_MARKER};
    size_t found = 0, last = 0;
    for (int glob = 0; glob < 2 && !found; glob++)
        for (size_t i = 1; i < functions->list.count; i++) {
            const struct function *function = &functions->list.items[i];
            if (glob ? fnmatch(pattern, function->name, 0) == 0
                     : function_is_called(function->name, function->kind, pattern)) {
                builder->chosen[last = i] = true;
                found++;
            }
        }
    return found == 1 ? functions->list.items[last] : root;
}

static uint32_t descend(struct builder *builder, uint32_t parent, uint32_t key, uint64_t weight) {
    const struct functions *functions = builder->functions;
    struct table_entry *entry = table_insert(&builder->children, (uint64_t)parent << 32 | key);
    if (!entry->number) {
        struct function function = {.module = "", .kind = FRAME_MARKER};
        if (key & PROCESS_BIT)
            function.name = profile_string(functions->profile, key & ~PROCESS_BIT);
        else
            function = functions->list.items[key];
        entry->number = builder->tree->nodes.count;
        VECTOR_PUSH(&builder->tree->nodes, (struct call_node){function, .parent = parent});
    }
    builder->tree->nodes.items[entry->number].total += weight;
    return entry->number;
}

static void add_sample(struct builder *builder, const struct sample *sample) {
    const struct functions *functions = builder->functions;
    const struct profile *profile = functions->profile;
    builder->path.count = 0;
    if (sample->reason)
        VECTOR_PUSH(&builder->path, functions->of_reason[sample->reason]);
    for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent)
        VECTOR_PUSH(&builder->path, functions->of_frame[profile->stacks.items[at].frame]);

    bool callers = builder->tree->direction == CALLERS;
    ssize_t count = (ssize_t)builder->path.count, step = callers ? 1 : -1;
    ssize_t at = callers ? 0 : count - 1, end = callers ? count : -1;
    while (at != end && !builder->chosen[builder->path.items[at]])
        at += step;
    if (at == end)
        return;

    uint32_t node = 0, process = profile->threads.items[sample->thread].comm;
    builder->tree->nodes.items[0].total += sample->total;
    if (callers && at == 0)
        builder->tree->nodes.items[0].self += sample->total;
    for (at += step; at != end; at += step)
        node = descend(builder, node, builder->path.items[at], sample->total);
    if (!callers)
        builder->tree->nodes.items[node].self += sample->total;
    else if (process)
        descend(builder, node, PROCESS_BIT | process, sample->total);
}

/* From the heaviest; a parent comes before a child of the same weight. */
static int compare_nodes(const void *left, const void *right, void *context) {
    const struct call_node *nodes = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(nodes[b].total, nodes[a].total) ?: COMPARE(a, b);
}

struct call_tree *call_tree_new(const struct functions *functions, const char *pattern,
                                enum call_direction direction) {
    struct call_tree *tree = NEW(struct call_tree);
    tree->direction = direction;
    AUTO_FREE bool *chosen = xcalloc(functions->list.count, sizeof(*chosen));
    struct builder builder = {functions, tree, .chosen = chosen};
    VECTOR_PUSH(&tree->nodes, (struct call_node){.function = choose_functions(&builder, pattern)});
    VECTOR_FOREACH(sample, &functions->profile->samples)
        add_sample(&builder, sample);
    table_clear(&builder.children);
    VECTOR_FREE(&builder.path);

    AUTO_FREE uint32_t *order = indexes_sorted(tree->nodes.count, compare_nodes, tree->nodes.items);
    for (size_t rank = tree->nodes.count - 1; rank > 0; rank--) {
        struct call_node *node = &tree->nodes.items[order[rank]];
        node->rank = rank;
        node->sibling = tree->nodes.items[node->parent].child;
        tree->nodes.items[node->parent].child = order[rank];
    }
    return tree;
}

void call_tree_free(struct call_tree *tree) {
    if (tree)
        VECTOR_FREE(&tree->nodes);
    free(tree);
}
