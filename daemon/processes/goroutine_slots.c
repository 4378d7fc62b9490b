#include "processes/goroutine_slots.h"

#include <xxhash.h>

#include "base/table.h"
#include "base/units.h"

/* Of a reading's room, so much is left for new slots, and the crowd gets so much if it needs it. */
#define NEW_ROOM 32
#define CROWD_ROOM 160
/* So many goroutines with one stack are watched, although they have not moved. */
#define RARE_MAX 16
#define WATCHED_MAX 4096
#define WARM_READINGS 60
/* One in 256 readings finds a busy loop unchanged, if only its count of switches shows that it ran.
 */
#define LOOP_READINGS 3
#define NEIGHBOURS 24 /* on each side */
#define TICK_NS (NS_PER_S / 100)

void goroutine_slots_clear(struct goroutine_slots *slots) {
    VECTOR_FREE(&slots->remembered);
    VECTOR_FREE(&slots->watched);
    *slots = (struct goroutine_slots){0};
}

static int slot_compare(const void *left, const void *right) {
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* The slot of that rank among those that are not watched. */
static uint32_t crowd_slot(const struct goroutine_slots *slots, uint32_t rank) {
    const uint32_t *watched = slots->watched.items;
    return rank + FIRST_WHERE(i, slots->watched.count, watched[i] - i > rank);
}

void goroutine_slots_choose(struct goroutine_slots *slots, struct goroutine_reading *reading) {
    const size_t room = GOROUTINES_READ_MAX - NEW_ROOM, watched = slots->watched.count;
    size_t crowd = slots->known - watched;
    size_t of_watched = MIN(watched, room - MIN(crowd, CROWD_ROOM));
    size_t of_crowd = MIN(crowd, room - of_watched);
    struct goroutine *next = reading->goroutines;
    for (size_t i = 0; i < of_watched; i++)
        next++->slot = slots->watched.items[goroutine_sample_rank(i, of_watched, watched)];
    for (size_t i = 0; i < of_crowd; i++)
        next++->slot = crowd_slot(slots, goroutine_sample_rank(i, of_crowd, crowd));
    slots->watched_chosen = of_watched;
    reading->known_slots = slots->known;
    reading->chosen = of_watched + of_crowd;
}

/* How many slots the goroutine at that index of the reading stands for. */
static uint32_t weight_of(const struct goroutine_slots *slots,
                          const struct goroutine_reading *reading, size_t index) {
    size_t watched = slots->watched.count, first = slots->watched_chosen, chosen = reading->chosen;
    if (index < first)
        return goroutine_sample_weight(index, first, watched);
    if (index < chosen)
        return goroutine_sample_weight(index - first, chosen - first, slots->known - watched);
    return goroutine_sample_weight(index - chosen, reading->count - chosen,
                                   reading->slots - slots->known);
}

/* Returns since when it has not run. */
static int64_t remember(struct slot *slot, const struct goroutine *goroutine, uint16_t place,
                        int64_t now_ns) {
    uint32_t fingerprint = goroutine->fingerprint ?: 1;
    int64_t now = (now_ns + TICK_NS - 1) / TICK_NS;
    /* Each goroutine runs before it first parks, however idle it then is. */
    bool has_place = goroutine->state != GOROUTINE_ACTIVE;
    slot->warmth = has_place && slot->place && slot->place != (place ?: 1)
                       ? WARM_READINGS
                       : slot->warmth - (slot->warmth > 0);
    slot->place = has_place ? place ?: 1 : slot->place;
    if (slot->fingerprint != fingerprint || slot->switches != goroutine->switches) {
        slot->since = now;
        slot->doubts = slot->fingerprint == fingerprint ? LOOP_READINGS : 0;
    } else if (slot->doubts) {
        slot->doubts--;
    }
    slot->fingerprint = fingerprint;
    slot->switches = goroutine->switches;
    return slot->doubts ? now_ns : MIN((now - (uint32_t)(now - slot->since)) * TICK_NS, now_ns);
}

typedef VECTOR(uint32_t) slot_list;

/* Goroutines that began together lie together. So where a sample has found something new, and at
 * the end of the list, the others are looked at once too. */
static void add_neighbours(slot_list *into, uint32_t slot, uint32_t slots) {
    for (uint32_t at = slot - MIN(slot, NEIGHBOURS); at < MIN(slot + NEIGHBOURS, slots); at++)
        VECTOR_PUSH(into, at);
}

void goroutine_slots_update(struct goroutine_slots *slots, const struct goroutine_reading *reading,
                            int64_t now_ns, size_t room, struct goroutine_estimate *ret) {
    size_t remembered = MIN(reading->slots, slots->remembered.count + room);
    if (remembered)
        (void)VECTOR_SLOT(&slots->remembered, remembered - 1);

    AUTO_TABLE alike = {0};
    AUTO_TABLE was_read = {0};
    AUTO_VECTOR slot_list to_watch = {0};
    for (size_t i = 0; i < reading->count; i++) {
        const struct goroutine *goroutine = &reading->goroutines[i];
        ret[i] = (struct goroutine_estimate){weight_of(slots, reading, i), now_ns};
        uint64_t place = goroutine->state == GOROUTINE_PARKED
                             ? XXH3_64bits(goroutine->frames, 4ULL * goroutine->depth)
                             : goroutine->state;
        uint64_t rank = ++table_insert(&alike, place)->number;
        bool is_worth_watching = rank <= RARE_MAX;
        if (goroutine->slot < remembered) {
            struct slot *slot = &slots->remembered.items[goroutine->slot];
            ret[i].since_ns = remember(slot, goroutine, place, now_ns);
            is_worth_watching |= slot->warmth > 0;
        }
        table_insert(&was_read, goroutine->slot)->number = true;
        if (is_worth_watching)
            VECTOR_PUSH(&to_watch, goroutine->slot);
        if (goroutine->state == GOROUTINE_PARKED && ret[i].goroutines > 1 &&
            i >= slots->watched_chosen && rank <= (i < reading->chosen ? RARE_MAX : 1))
            add_neighbours(&to_watch, goroutine->slot, reading->slots);
    }
    if (reading->slots - slots->known > reading->count - reading->chosen)
        add_neighbours(&to_watch, reading->slots - NEIGHBOURS, reading->slots);

    VECTOR_RETAIN(slot, &slots->watched, !table_find(&was_read, *slot));
    for (size_t i = 0; i < to_watch.count && slots->watched.count < WATCHED_MAX; i++)
        VECTOR_PUSH(&slots->watched, to_watch.items[i]);
    VECTOR_SORT(&slots->watched, slot_compare);
    uint32_t previous = UINT32_MAX;
    VECTOR_RETAIN(slot, &slots->watched, *slot != previous && (previous = *slot, true));
    slots->known = reading->slots;
}
