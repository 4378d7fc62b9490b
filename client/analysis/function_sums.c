#include "client/analysis/function_sums.h"

#define PREFETCH_DISTANCE 8

static void sums_begin(void *context, struct profile *into) {
    struct function_sums *sums = context;
    function_sums_clear(sums);
    sums->functions.profile = sums->into = into;
}

static uint64_t function_key(const struct source_stacks *source, const struct functions *functions,
                             uint32_t function) {
    uint32_t first = functions->list.items[function].frame;
    /* The functions that have no frame have the same numbers in every profile. */
    if (!first)
        return function;
    const struct frame *frame = &source->from->frames.items[first];
    uint64_t path = source->string_keys[source->from->modules.items[frame->module].path];
    return source->string_keys[frame->name] + 3 * path + frame->kind;
}

static void add_row(struct function_sums *sums, struct function function, uint32_t process) {
    function.name = profile_keep_string(sums->into, function.name);
    function.module = profile_string(sums->into, profile_add_string(sums->into, function.module));
    VECTOR_PUSH(&sums->rows, (struct function_weight){process, sums->functions.list.count, 0, 0});
    VECTOR_PUSH(&sums->functions.list, function);
}

static void sums_visit(void *context, const struct source_stacks *source) {
    struct function_sums *sums = context;
    AUTO(functions) *functions = functions_new(source->from);
    AUTO_VECTOR function_weights rows = {0};
    functions_weigh_stacks(functions, &source->weights, &rows);

    /* Each step is a loop of its own, so that the cache misses of many rows overlap. */
    AUTO_FREE uint64_t *keys = xreallocarray(NULL, rows.count, sizeof(*keys));
    for (size_t i = 0; i < rows.count; i++)
        keys[i] = function_key(source, functions, rows.items[i].function);
    AUTO_FREE uint32_t *places = xreallocarray(NULL, rows.count, sizeof(*places));
    struct table *table = NULL;
    for (size_t i = 0; i < rows.count; i++) {
        const struct function_weight *row = &rows.items[i];
        if (!table || row->process != row[-1].process)
            table = VECTOR_FOR_KEY(&sums->tables, &sums->table_positions, row->process,
                                   (struct table){0});
        table_prefetch(table, keys[MIN(i + PREFETCH_DISTANCE, rows.count - 1)]);
        struct table_entry *entry = table_insert(table, keys[i]);
        if (!entry->number) {
            add_row(sums, functions->list.items[row->function], row->process);
            entry->number = sums->rows.count;
        }
        places[i] = entry->number - 1;
    }
    for (size_t i = 0; i < rows.count; i++) {
        sums->rows.items[places[i]].self += rows.items[i].self;
        sums->rows.items[places[i]].total += rows.items[i].total;
    }
}

struct stack_hooks function_sums_hooks(struct function_sums *sums) {
    return (struct stack_hooks){sums, .begin = sums_begin, .visit = sums_visit};
}

void function_sums_clear(struct function_sums *sums) {
    VECTOR_FREE(&sums->functions.list);
    VECTOR_FREE(&sums->rows);
    VECTOR_FOREACH(table, &sums->tables)
        table_clear(table);
    VECTOR_FREE(&sums->tables);
    table_clear(&sums->table_positions);
}
