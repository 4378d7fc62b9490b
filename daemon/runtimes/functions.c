#include "runtimes/functions.h"

#include <string.h>

#include "base/units.h"

/* Room for some 30,000 functions. As it runs out, new ones go without their lines. */
#define BYTES_MAX (10 * MIB)
#define BYTES_MAX_WITH_LINES (8 * MIB)
#define OVERHEAD_BYTES 96 /* of the table and the allocator */
#define IDLE_WINDOWS 6

struct known_code {
    struct age age;
    const struct runtime *runtime;
    struct source_code code;
};

static size_t known_bytes(const struct known_code *known) {
    const struct source_code *code = &known->code;
    return sizeof(*known) + OVERHEAD_BYTES + strlen(code->name) + strlen(code->file ?: "") +
           code->lines.capacity * sizeof(*code->lines.items);
}

void codes_add(struct codes *codes, const struct builds *builds, const struct code_event *event) {
    const struct runtime *runtime = builds_runtime(builds, event->build);
    struct known_code *known = table_pointer(&codes->by_id, event->id);
    if (!known && (!runtime || !runtime->describe_code || codes->bytes > BYTES_MAX)) {
        codes->dropped++;
        capture_forget_hash(codes->capture, event->id);
        return;
    }
    if (!known) {
        known = table_insert(&codes->by_id, event->id)->pointer = NEW(struct known_code);
        known->runtime = runtime;
        runtime->describe_code(event->words, event->size, &known->code);
        if (codes->bytes > BYTES_MAX_WITH_LINES)
            VECTOR_FREE(&known->code.lines);
        codes->bytes += known_bytes(known);
    }
    age_touch(&known->age, codes->aging);
}

static struct known_code *known_of_frame(const struct codes *codes, uint64_t frame) {
    return table_pointer(&codes->by_id, frame_rest(frame) >> CODE_POSITION_BITS);
}

const struct runtime *codes_runtime(const struct codes *codes, uint64_t frame) {
    const struct known_code *known = known_of_frame(codes, frame);
    return known ? known->runtime : NULL;
}

const struct source_code *codes_find(struct codes *codes, uint64_t frame) {
    struct known_code *known = known_of_frame(codes, frame);
    if (!known)
        return NULL;
    age_touch(&known->age, codes->aging);
    return &known->code;
}

static void known_free(struct codes *codes, struct known_code *known) {
    codes->bytes -= known_bytes(known);
    source_code_clear(&known->code);
    free(known);
}

static bool keep_code(struct table_entry *entry, void *context) {
    struct codes *codes = context;
    uint64_t idle = codes->bytes > BYTES_MAX / 2 ? 1 : IDLE_WINDOWS;
    enum age_step step = age_advance(entry->pointer, codes->aging, idle);
    if (step == AGE_RETIRE)
        capture_forget_hash(codes->capture, entry->key);
    if (step == AGE_FREE)
        known_free(codes, entry->pointer);
    return step != AGE_FREE;
}

void codes_expire(struct codes *codes) {
    table_retain(&codes->by_id, keep_code, codes);
}

void codes_clear(struct codes *codes) {
    TABLE_FOREACH(entry, &codes->by_id) {
        known_free(codes, entry->pointer);
    }
    table_clear(&codes->by_id);
}
