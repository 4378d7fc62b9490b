#include "client/render/flame/tree.h"

#include <string.h>

#define ROOT_NAME "all"

struct sorted_frame {
    const char *name;
    uint32_t frame;
    uint8_t role;
};

static int sorted_frame_compare(const void *left, const void *right) {
    const struct sorted_frame *a = left, *b = right;
    return strcmp(a->name, b->name) ?: COMPARE(a->role, b->role);
}

/* Returns each frame's function, in an array that the caller frees. */
static uint32_t *functions_add(struct flame_tree *tree) {
    const struct profile *profile = tree->profile;
    AUTO_VECTOR VECTOR(struct sorted_frame) sorted = {0};
    for (uint32_t i = 1; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        const char *name = profile_string(profile, frame->name);
        VECTOR_PUSH(&sorted, (struct sorted_frame){name, i, role_of(name, frame->kind)});
    }
    VECTOR_SORT(&sorted, sorted_frame_compare);

    uint32_t *function_of_frame = xcalloc(profile->frames.count, sizeof(uint32_t));
    VECTOR_PUSH(&tree->functions, (struct flame_function){ROOT_NAME, ROLE_MARKER, 0});
    VECTOR_FOREACH(named, &sorted) {
        function_of_frame[named->frame] = tree->functions.count;
        VECTOR_PUSH(&tree->functions,
                    (struct flame_function){named->name, named->role, shade_of(named->name)});
    }
    return function_of_frame;
}

/* The nodes in each stack's subtree, itself included; 0 where no sample passes. */
static uint32_t *subtree_sizes(const struct profile *profile) {
    uint32_t *sizes = xcalloc(profile->stacks.count, sizeof(*sizes));
    sizes[0] = 1;
    VECTOR_FOREACH(sample, &profile->samples)
        sizes[sample->stack] = 1;
    for (size_t stack = profile->stacks.count - 1; stack > 0; stack--) {
        uint32_t *parent = &sizes[profile->stacks.items[stack].parent];
        if (sizes[stack])
            *parent = MAX(*parent, 1) + sizes[stack];
    }
    return sizes;
}

/* For each stack, how many nodes come between its parent's and its own. */
static uint32_t *sibling_offsets(const struct profile *profile, const uint32_t *sizes,
                                 const uint32_t *function_of_frame) {
    const struct stack *stacks = profile->stacks.items;
    uint32_t *offsets = xcalloc(profile->stacks.count, sizeof(*offsets));
    /* In place of a sort, a list of each function's stacks, linked through `offsets`. Most stacks
     * are an only child, and need not be in one. */
    AUTO_FREE uint32_t *heads = xcalloc(profile->frames.count, sizeof(*heads));
    for (uint32_t stack = 1; stack < profile->stacks.count; stack++)
        if (sizes[stack] && sizes[stack] + 1 < sizes[stacks[stack].parent]) {
            uint32_t *head = &heads[function_of_frame[stacks[stack].frame]];
            offsets[stack] = *head;
            *head = stack;
        }

    AUTO_FREE uint32_t *placed = xcalloc(profile->stacks.count, sizeof(*placed));
    for (size_t function = 0; function < profile->frames.count; function++)
        for (uint32_t stack = heads[function], next; stack; stack = next) {
            next = offsets[stack];
            offsets[stack] = placed[stacks[stack].parent];
            placed[stacks[stack].parent] += sizes[stack];
        }
    return offsets;
}

struct flame_tree *flame_tree_new(const struct profile *folded) {
    struct flame_tree *tree = NEW(struct flame_tree);
    tree->profile = folded;
    AUTO_FREE uint32_t *function_of_frame = functions_add(tree);
    AUTO_FREE uint32_t *sizes = subtree_sizes(folded);
    /* Parents come first, so each offset can become a position in place. */
    uint32_t *positions = tree->node_of_stack = sibling_offsets(folded, sizes, function_of_frame);

    VECTOR_RESIZE(&tree->nodes, sizes[0]);
    tree->nodes.items[0] = (struct flame_node){.end = sizes[0]};
    for (uint32_t i = 1; i < folded->stacks.count; i++) {
        const struct stack *stack = &folded->stacks.items[i];
        if (!sizes[i])
            continue;
        positions[i] += positions[stack->parent] + 1;
        tree->nodes.items[positions[i]] = (struct flame_node){
            .function = function_of_frame[stack->frame],
            .depth = tree->nodes.items[positions[stack->parent]].depth + 1,
            .end = positions[i] + sizes[i],
        };
    }
    return tree;
}

void flame_tree_free(struct flame_tree *tree) {
    if (!tree)
        return;
    VECTOR_FREE(&tree->functions);
    VECTOR_FREE(&tree->nodes);
    free(tree->node_of_stack);
    free(tree);
}

void flame_tree_accumulate(const struct flame_tree *tree, double *values) {
    const struct flame_node *nodes = tree->nodes.items;
    for (size_t node = tree->nodes.count; node-- > 0;)
        for (size_t child = node + 1; child < nodes[node].end; child = nodes[child].end)
            values[node] += values[child];
}

static uint32_t *frames_copy(struct profile *into, const struct profile *from) {
    uint32_t *copies = xcalloc(from->frames.count, sizeof(*copies));
    for (size_t i = 1; i < from->frames.count; i++) {
        const struct frame *frame = &from->frames.items[i];
        struct frame copy = {
            .name = profile_add_string(into, profile_string(from, frame->name)),
            .kind = frame->kind == FRAME_INTERPRETED ? FRAME_JIT : frame->kind,
        };
        copies[i] = profile_add_frame(into, &copy);
    }
    return copies;
}

void flame_copy_samples(struct profile *into, const struct profile *folded, const uint32_t *spans,
                        bool reverse) {
    const struct stack *stacks = folded->stacks.items;
    AUTO_FREE uint32_t *frames = frames_copy(into, folded);
    AUTO_FREE uint32_t *copies = xcalloc(folded->stacks.count, sizeof(*copies));
    for (size_t i = 1; i < folded->stacks.count && !reverse; i++)
        copies[i] = profile_add_stack(into, copies[stacks[i].parent], frames[stacks[i].frame]);

    VECTOR_FOREACH(sample, &folded->samples) {
        uint32_t *stack = &copies[sample->stack];
        if (!*stack)
            for (uint32_t at = sample->stack; at; at = stacks[at].parent)
                *stack = profile_add_stack(into, *stack, frames[stacks[at].frame]);
        struct sample copy = *sample;
        copy.span = spans ? spans[sample->span] : 0;
        copy.stack = *stack;
        profile_add_sample(into, &copy);
    }
}
