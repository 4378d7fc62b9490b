#include "runtimes/runtime.h"

#include <string.h>

void source_function_clear(struct source_function *code) {
    free(MOVE(code->name));
    free(MOVE(code->file));
    VECTOR_FREE(&code->lines);
}

uint32_t source_function_line(const struct source_function *code, uint32_t position) {
    if (code->has_line_positions)
        return position == CODE_POSITION_UNKNOWN ? 0 : code->line + position;
    VECTOR_FOREACH(run, &code->lines) {
        if (position < run->end)
            return run->line;
    }
    return code->line;
}

bool word_is_any(const char *word, const char *const *list) {
    for (; *list; list++)
        if (!strcmp(word, *list))
            return true;
    return false;
}

uint64_t offset_from_base(struct image *image, const struct index_symbol *symbol) {
    uint64_t text_offset = image_unwind_layout(image).text_offset;
    return symbol->address - (image_function_at(image, text_offset).address - text_offset);
}

void version_read(struct cursor text, struct runtime_report *report) {
    for (size_t i = 0; i < sizeof(report->version) - 1; i++) {
        char character = (char)cursor_u8(&text);
        if (!character || !strchr("0123456789.", character))
            return;
        report->version[i] = character;
    }
}

unsigned global_lock_trait(const struct profile *profile, uint32_t stack, const char *marker) {
    for (; stack && profile_leaf(profile, stack)->kind != FRAME_INTERPRETED;
         stack = profile->stacks.items[stack].parent)
        if (strcmp(profile_leaf_name(profile, stack), marker) == 0)
            return STACK_AWAITS_GLOBAL_LOCK;
    return 0;
}
