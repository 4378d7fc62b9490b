#include "index/chains.h"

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

int chains_parse(struct cursor answer, size_t address_count, struct chains **ret) {
    if (!answer.at)
        return -EBADMSG;
    AUTO(chains) *chains = NEW(struct chains);
    AUTO_VECTOR known_strings known = {0};
    chains->state = cursor_u8(&answer);
    VECTOR_PUSH(&chains->starts, 0);
    for (size_t i = 0; i < address_count && !answer.overrun; i++) {
        uint64_t count = cursor_uleb(&answer);
        if (count > INLINE_DEPTH_MAX || chains->locations.count > LOCATIONS_MAX)
            return -EBADMSG;
        while (count--) {
            struct location location;
            location.function = string_read(&answer, &known);
            location.file = string_read(&answer, &known);
            location.line = cursor_uleb(&answer);
            VECTOR_PUSH(&chains->locations, location);
        }
        VECTOR_PUSH(&chains->starts, chains->locations.count);
    }
    if (answer.overrun || cursor_left(&answer) || chains->state > LINES_LACK_SHARED_FILE)
        return -EBADMSG;
    *ret = MOVE(chains);
    return 0;
}

void chains_free(struct chains *chains) {
    if (!chains)
        return;
    free(chains->locations.items);
    free(chains->starts.items);
    free(chains);
}
