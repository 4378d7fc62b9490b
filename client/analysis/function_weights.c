/* The self and total of each function. */
#include "client/analysis/functions.h"

/* A function's weights in the process that is being weighed. */
struct sum {
    uint64_t self, total;
    uint32_t end; /* in preorder, of its latest outermost call; 0 if it is in no sample */
};

struct weigher {
    const struct functions *functions;
    struct sum *sums; /* by function */
    function_weights *rows;
};

/* The weights of one process, and a tree that has their stacks. */
struct process_tree {
    const struct stack_weight *weights;
    size_t weight_count;
    const struct stack *stacks;
    size_t stack_count;
    const uint32_t *renumbered; /* by the profile's stack; NULL if the tree is the profile's */
};

/* The stacks that are in a sample, in preorder. Those below one are the ones up to its `end`. */
struct placed {
    uint32_t function, end;
};

static uint32_t self_of(const struct functions *functions, const struct stack_weight *weight) {
    struct sample sample = {.stack = weight->stack, .kind = weight->kind, .reason = weight->reason};
    return functions_self(functions, &sample);
}

static void add_self(const struct weigher *weigher, const struct stack_weight *weight) {
    const struct functions *functions = weigher->functions;
    uint32_t self = self_of(functions, weight);
    weigher->sums[self].self += weight->total;
    /* These two are in no stack. */
    if (weight->reason || self == functions->of_empty_stack) {
        struct sum *sum = &weigher->sums[functions->of_reason[weight->reason] ?: self];
        sum->total += weight->total;
        sum->end = 1;
    }
}

static uint32_t stack_of(const struct process_tree *tree, size_t weight) {
    uint32_t stack = tree->weights[weight].stack;
    return tree->renumbered ? tree->renumbered[stack] : stack;
}

/* For each stack that is in a sample, the number of those in its subtree; else 0. */
static uint32_t *subtree_sizes(const struct process_tree *tree) {
    uint32_t *sizes = xcalloc_dense(tree->stack_count, sizeof(*sizes));
    sizes[0] = 1;
    for (size_t i = 0; i < tree->weight_count; i++)
        sizes[stack_of(tree, i)] = 1;
    for (size_t i = tree->stack_count; --i;) {
        uint32_t *parent = &sizes[tree->stacks[i].parent];
        *parent = MAX(*parent, sizes[i] > 0) + sizes[i];
    }
    return sizes;
}

/* Children are placed from the end of their parent's subtree, so that each size turns into the
 * place after the stack's own. */
static struct placed *place_stacks(const struct process_tree *tree, const uint32_t *of_frame,
                                   uint32_t *sizes) {
    struct placed *preorder = xreallocarray(NULL, sizes[0], sizeof(*preorder));
    for (size_t i = 1; i < tree->stack_count; i++) {
        if (!sizes[i])
            continue;
        uint32_t *room = &sizes[tree->stacks[i].parent], end = *room, place = end - sizes[i];
        *room = place;
        sizes[i] = end;
        preorder[place].function = of_frame[tree->stacks[i].frame];
        preorder[place].end = end;
    }
    return preorder;
}

/* A subtree counts for the function at its root, unless it is inside another of that function. In
 * preorder its weight is one subtraction, and that test one comparison. Such passes are faster than
 * a walk from stack to stack, whose every step waits for memory and guesses a branch. */
static void weigh_tree(const struct weigher *weigher, const struct process_tree *tree) {
    AUTO_FREE uint32_t *after = subtree_sizes(tree);
    uint32_t places = after[0];
    AUTO_FREE struct placed *preorder = place_stacks(tree, weigher->functions->of_frame, after);
    AUTO_FREE uint64_t *weight_before = xcalloc_dense(places + 1, sizeof(*weight_before));
    for (size_t i = 0; i < tree->weight_count; i++) {
        weight_before[after[stack_of(tree, i)]] += tree->weights[i].total;
        add_self(weigher, &tree->weights[i]);
    }
    for (uint64_t i = 1, passed = 0; i <= places; i++)
        weight_before[i] = passed += weight_before[i];
    for (uint32_t i = 1; i < places; i++) {
        struct sum *sum = &weigher->sums[preorder[i].function];
        sum->total += (weight_before[preorder[i].end] - weight_before[i]) * (i >= sum->end);
        sum->end = MAX(sum->end, preorder[i].end);
    }
}

/* Turn the function's sum into a row, if it has one. */
static inline void take_sum(const struct weigher *weigher, uint32_t process, uint32_t function) {
    function_weights *rows = weigher->rows;
    struct sum *sum = &weigher->sums[function];
    VECTOR_RESERVE(rows, rows->count + 1);
    rows->items[rows->count] = (struct function_weight){process, function, sum->self, sum->total};
    rows->count += sum->end > 0;
    *sum = (struct sum){0};
}

static void weigh_only_process(const struct weigher *weigher, const stack_weights *weights) {
    const struct profile *profile = weigher->functions->profile;
    weigh_tree(weigher, &(struct process_tree){weights->items, weights->count,
                                               profile->stacks.items, profile->stacks.count, NULL});
    for (size_t function = 0; function < weigher->functions->list.count; function++)
        take_sum(weigher, weights->items->process, function);
}

/* A process is weighed in a copy of its part of the tree, so that the time does not grow with their
 * number. Its rows are in the order of the weights. `renumbered` is all zeroes, before and after.
 */
static void weigh_process(const struct weigher *weigher, const struct stack_weight *weights,
                          size_t count, uint32_t *renumbered) {
    const struct functions *functions = weigher->functions;
    const struct stack *stacks = functions->profile->stacks.items;
    AUTO_VECTOR VECTOR(struct stack) copy = {0};
    AUTO_VECTOR VECTOR(uint32_t) path = {0};
    VECTOR_PUSH(&copy, (struct stack){0});
    for (size_t i = 0; i < count; i++) {
        for (uint32_t at = weights[i].stack; at && !renumbered[at]; at = stacks[at].parent)
            VECTOR_PUSH(&path, at);
        while (path.count) {
            uint32_t at = path.items[--path.count];
            renumbered[at] = copy.count;
            VECTOR_PUSH(&copy, (struct stack){renumbered[stacks[at].parent], stacks[at].frame});
        }
    }
    weigh_tree(weigher, &(struct process_tree){weights, count, copy.items, copy.count, renumbered});
    for (const struct stack_weight *weight = weights; weight < weights + count; weight++) {
        for (uint32_t at = weight->stack; renumbered[at]; at = stacks[at].parent) {
            take_sum(weigher, weight->process, functions->of_frame[stacks[at].frame]);
            renumbered[at] = 0;
        }
        take_sum(weigher, weight->process,
                 functions->of_reason[weight->reason] ?: self_of(functions, weight));
    }
}

/* A stable counting sort. The caller frees the result. */
static struct stack_weight *sort_by_process(const stack_weights *weights) {
    uint32_t least = UINT32_MAX, most = 0;
    VECTOR_FOREACH(weight, weights) {
        least = MIN(least, weight->process);
        most = MAX(most, weight->process);
    }
    AUTO_FREE uint32_t *starts = xcalloc(most - least + 2, sizeof(uint32_t));
    VECTOR_FOREACH(weight, weights)
        starts[weight->process - least + 1]++;
    for (size_t i = 1; i <= most - least; i++)
        starts[i] += starts[i - 1];
    struct stack_weight *sorted = xreallocarray(NULL, weights->count, sizeof(*sorted));
    VECTOR_FOREACH(weight, weights)
        sorted[starts[weight->process - least]++] = *weight;
    return sorted;
}

static bool are_of_one_process(const stack_weights *weights) {
    VECTOR_FOREACH(weight, weights)
        if (weight->process != weights->items->process)
            return false;
    return true;
}

static void weigh(const struct functions *functions, const stack_weights *weights, bool in_order,
                  function_weights *ret) {
    if (!weights->items || !weights->count)
        return;
    AUTO_FREE struct sum *sums = xcalloc_dense(functions->list.count, sizeof(*sums));
    struct weigher weigher = {functions, sums, ret};
    if (!in_order && are_of_one_process(weights)) {
        weigh_only_process(&weigher, weights);
        return;
    }
    AUTO_FREE struct stack_weight *sorted = sort_by_process(weights);
    AUTO_FREE uint32_t *renumbered =
        xcalloc_dense(functions->profile->stacks.count, sizeof(*renumbered));
    for (size_t first = 0, end = 0; first < weights->count; first = end) {
        while (end < weights->count && sorted[end].process == sorted[first].process)
            end++;
        weigh_process(&weigher, sorted + first, end - first, renumbered);
    }
}

void functions_weigh_stacks(const struct functions *functions, const stack_weights *weights,
                            function_weights *ret) {
    weigh(functions, weights, false, ret);
}

void functions_weigh(const struct functions *functions, function_weights *ret) {
    const struct profile *profile = functions->profile;
    const struct stack *stacks = profile->stacks.items;
    /* By stack: how many samples are in it or below it, and then where the next of them goes. */
    AUTO_FREE uint32_t *slots = xcalloc_dense(profile->stacks.count, sizeof(uint32_t));
    VECTOR_FOREACH(sample, &profile->samples)
        slots[sample->stack]++;
    for (size_t i = profile->stacks.count; --i;)
        slots[stacks[i].parent] += slots[i];
    slots[0] = 0;
    for (size_t i = 1; i < profile->stacks.count; i++) {
        uint32_t count = slots[i];
        slots[i] = slots[stacks[i].parent];
        slots[stacks[i].parent] += count;
    }
    AUTO_VECTOR stack_weights weights = {0};
    VECTOR_RESIZE(&weights, profile->samples.count);
    VECTOR_FOREACH(sample, &profile->samples)
        weights.items[slots[sample->stack]++] = stack_weight_of(profile, sample);
    weigh(functions, &weights, true, ret);
}
