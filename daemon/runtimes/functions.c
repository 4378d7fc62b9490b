/* The interpreted functions that frames refer to by id. The kernel describes each once. */
#include "runtimes/internal.h"

#include <string.h>

/* Room for some 30,000 functions. As it runs out, new ones go without their lines. */
#define BYTES_MAX (10 * MIB)
#define BYTES_MAX_WITH_LINES (8 * MIB)
#define OVERHEAD_BYTES 96 /* of the table and the allocator */
#define IDLE_WINDOWS 6

struct known_function {
    struct expiry expiry;
    const struct runtime *runtime;
    struct source_function function;
};

static size_t known_bytes(const struct known_function *known) {
    const struct source_function *function = &known->function;
    return sizeof(*known) + OVERHEAD_BYTES + strlen(function->name) + strlen(function->file ?: "") +
           function->lines.capacity * sizeof(*function->lines.items);
}

void runtimes_add_function(struct runtimes *runtimes, const struct code_event *event) {
    const struct runtime *runtime = runtime_of_walker(event->walker);
    struct known_function *known = table_pointer(&runtimes->functions, event->id);
    if (!known && (!runtime || runtimes->function_bytes > BYTES_MAX)) {
        runtimes->functions_dropped++;
        capture_forget_hash(runtimes->options.capture, event->id);
        return;
    }
    if (!known) {
        known = table_insert(&runtimes->functions, event->id)->pointer = NEW(struct known_function);
        known->runtime = runtime;
        runtime->describe_code(event->words, event->size, &known->function);
        if (runtimes->function_bytes > BYTES_MAX_WITH_LINES)
            VECTOR_FREE(&known->function.lines);
        runtimes->function_bytes += known_bytes(known);
    }
    expiry_touch(&known->expiry, runtimes->options.clock);
}

static struct known_function *known_of_frame(const struct runtimes *runtimes, uint64_t frame) {
    return table_pointer(&runtimes->functions, frame_rest(frame) >> CODE_POSITION_BITS);
}

const struct runtime *runtimes_of_frame(const struct runtimes *runtimes, uint64_t frame) {
    const struct known_function *known = known_of_frame(runtimes, frame);
    return known ? known->runtime : NULL;
}

const struct source_function *runtimes_find_function(struct runtimes *runtimes, uint64_t frame) {
    struct known_function *known = known_of_frame(runtimes, frame);
    if (!known)
        return NULL;
    expiry_touch(&known->expiry, runtimes->options.clock);
    return &known->function;
}

static void known_free(void *known) {
    source_function_clear(&((struct known_function *)known)->function);
    free(known);
}

static bool keep_function(struct table_entry *entry, void *context) {
    struct runtimes *runtimes = context;
    uint64_t idle = runtimes->function_bytes > BYTES_MAX / 2 ? 1 : IDLE_WINDOWS;
    enum expiry_step step = expiry_advance(entry->pointer, runtimes->options.clock, idle);
    if (step == EXPIRY_RETIRE)
        capture_forget_hash(runtimes->options.capture, entry->key);
    if (step == EXPIRY_FREE)
        runtimes->function_bytes -= known_bytes(entry->pointer);
    return step != EXPIRY_FREE;
}

void functions_expire(struct runtimes *runtimes) {
    table_retain(&runtimes->functions, keep_function, runtimes, known_free);
}

void functions_clear(struct runtimes *runtimes) {
    TABLE_FOREACH(entry, &runtimes->functions)
        known_free(entry->pointer);
    table_clear(&runtimes->functions);
}
