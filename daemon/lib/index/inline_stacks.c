#include "index/inline_stacks.h"

#include <errno.h>

#define LOCATIONS_MAX (1U << 25)

typedef VECTOR(const char *) known_strings;

static const char *string_read(struct cursor *answer, known_strings *known) {
    uint64_t number = cursor_uleb(answer);
    if (number == 0) {
        VECTOR_PUSH(known, cursor_string(answer));
        number = known->count;
    }
    if (number <= known->count)
        return known->items[number - 1];
    cursor_fail(answer);
    return "";
}

int inline_stacks_parse(struct cursor answer, size_t address_count, struct inline_stacks **ret) {
    if (!answer.at)
        return -EBADMSG;
    AUTO(inline_stacks) *inlined = NEW(struct inline_stacks);
    AUTO_VECTOR known_strings known = {0};
    inlined->state = cursor_u8(&answer);
    VECTOR_PUSH(&inlined->starts, 0);
    for (size_t i = 0; i < address_count && !answer.overrun; i++) {
        uint64_t count = cursor_uleb(&answer);
        if (count > INLINE_DEPTH_MAX || inlined->locations.count > LOCATIONS_MAX)
            return -EBADMSG;
        while (count--) {
            struct location location;
            location.function = string_read(&answer, &known);
            location.file = string_read(&answer, &known);
            location.line = cursor_uleb(&answer);
            VECTOR_PUSH(&inlined->locations, location);
        }
        VECTOR_PUSH(&inlined->starts, inlined->locations.count);
    }
    if (answer.overrun || cursor_left(&answer) || inlined->state > LINES_LACK_SHARED_FILE)
        return -EBADMSG;
    *ret = MOVE(inlined);
    return 0;
}

void inline_stacks_free(struct inline_stacks *inlined) {
    if (!inlined)
        return;
    free(inlined->locations.items);
    free(inlined->starts.items);
    free(inlined);
}
