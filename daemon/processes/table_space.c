#include "processes/table_space.h"

#include <string.h>

/* The margin is hysteresis: two tables of similar use must not keep evicting each other. */
static bool may_evict(const struct table_place *table, const struct table_place *to) {
    return table->uses + table->uses / 4 <= to->uses;
}

static int compare_uses(const void *left, const void *right) {
    const struct table_place *a = *(struct table_place *const *)left;
    const struct table_place *b = *(struct table_place *const *)right;
    return COMPARE(a->uses, b->uses) ?: COMPARE(a->first_word, b->first_word);
}

static bool make_room(struct table_space *space, const struct table_place *table, uint64_t words,
                      table_list *evicted) {
    uint64_t room = space->capacity_words - space->used_words;
    if (room >= words)
        return true;
    AUTO_VECTOR table_list candidates = {0};
    VECTOR_FOREACH(other, &space->tables)
        if (may_evict(*other, table))
            VECTOR_PUSH(&candidates, *other);
    VECTOR_SORT(&candidates, compare_uses);
    size_t count = 0;
    while (count < candidates.count && room < words)
        room += candidates.items[count++]->words;
    if (room < words)
        return false;

    /* The last may be so large that some before it can stay. */
    while (count--) {
        struct table_place *other = candidates.items[count];
        if (room - other->words >= words) {
            room -= other->words;
        } else {
            table_space_release(space, other);
            VECTOR_PUSH(evicted, other);
        }
    }
    return true;
}

/* Of the gap before the table with that index, or after the last. */
static uint64_t gap_start(const struct table_space *space, size_t index) {
    const struct table_place *before = index ? space->tables.items[index - 1] : NULL;
    return before ? before->first_word + before->words : 0;
}

static uint64_t gap_end(const struct table_space *space, size_t index) {
    return index < space->tables.count ? space->tables.items[index]->first_word
                                       : space->capacity_words;
}

struct gap_run {
    size_t first, last;
};

/* The lowest of the runs of gaps that add up to `words` with the fewest words of tables between. */
static struct gap_run cheapest_run(const struct table_space *space, uint64_t words) {
    struct gap_run best = {0};
    uint64_t best_cost = UINT64_MAX, room = 0;
    for (size_t first = 0, last = 0; last <= space->tables.count && best_cost; last++) {
        room += gap_end(space, last) - gap_start(space, last);
        for (; room >= words; first++) {
            uint64_t cost = gap_end(space, last) - gap_start(space, first) - room;
            if (cost < best_cost) {
                best_cost = cost;
                best = (struct gap_run){first, last};
            }
            room -= gap_end(space, first) - gap_start(space, first);
        }
    }
    return best;
}

bool table_space_place(struct table_space *space, struct table_place *table, uint64_t words,
                       table_list *evicted, table_list *moved) {
    if (!make_room(space, table, words, evicted))
        return false;
    struct gap_run run = cheapest_run(space, words);
    for (size_t i = run.first; i < run.last; i++) {
        space->tables.items[i]->first_word = gap_start(space, i);
        VECTOR_PUSH(moved, space->tables.items[i]);
    }

    table->first_word = gap_start(space, run.last);
    table->words = words;
    space->used_words += words;
    VECTOR_PUSH(&space->tables, table);
    struct table_place **slot = &space->tables.items[run.last];
    memmove(slot + 1, slot, (space->tables.count - 1 - run.last) * sizeof(*slot));
    *slot = table;
    return true;
}

void table_space_release(struct table_space *space, struct table_place *table) {
    if (!table->words)
        return;
    VECTOR_RETAIN(other, &space->tables, *other != table);
    space->used_words -= table->words;
    table->words = 0;
}
