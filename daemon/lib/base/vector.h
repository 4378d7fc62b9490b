/* A growable array. All zeroes is an empty one; growing moves the items. */
#pragma once

#include <assert.h>
#include <string.h>

#include "base/memory.h"

#define VECTOR(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* For a local: `AUTO_VECTOR VECTOR(int) numbers = {0};` */
#define AUTO_VECTOR AUTO_FREE

/* Make room for `wanted` items in all. */
#define VECTOR_RESERVE(vector, wanted)                                                        \
    do {                                                                                      \
        size_t wanted_ = (wanted);                                                            \
        if (wanted_ > (vector)->capacity || !(vector)->items) {                               \
            (vector)->capacity = MAX(wanted_, 2 * (vector)->capacity + 8);                    \
            (vector)->items =                                                                 \
                xreallocarray((vector)->items, (vector)->capacity, sizeof(*(vector)->items)); \
        }                                                                                     \
    } while (0)

/* Set the count. Items that are new have no value yet. Yields the items. */
#define VECTOR_RESIZE(vector, size)                       \
    ({                                                    \
        VECTOR_RESERVE(vector, (vector)->count = (size)); \
        (vector)->items;                                  \
    })

#define VECTOR_PUSH(vector, ...)                          \
    do {                                                  \
        typeof(*(vector)->items) pushed_ = (__VA_ARGS__); \
        VECTOR_RESERVE(vector, (vector)->count + 1);      \
        (vector)->items[(vector)->count++] = pushed_;     \
    } while (0)

/* A pointer to an item, for an index that was kept somewhere else. */
#define VECTOR_AT(vector, index)                            \
    ({                                                      \
        size_t index_ = (index);                            \
        assert((vector)->items &&index_ < (vector)->count); \
        &(vector)->items[index_];                           \
    })

/* A pointer to an item of a vector that is used as a map. Missing items are added as zeroes. */
#define VECTOR_SLOT(vector, index)                              \
    ({                                                          \
        while ((vector)->count <= (index))                      \
            VECTOR_PUSH(vector, (typeof(*(vector)->items)){0}); \
        &(vector)->items[index];                                \
    })

/* Remove `number` items from `index` on, keeping the order of the rest. `number` is not 0. */
#define VECTOR_REMOVE(vector, index, number)                                 \
    memmove((vector)->items + (index), (vector)->items + (index) + (number), \
            (((vector)->count -= (number)) - (index)) * sizeof(*(vector)->items))

#define VECTOR_SORT(vector, compare)                                                    \
    do {                                                                                \
        if ((vector)->count > 1)                                                        \
            qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare); \
    } while (0)

#define VECTOR_FREE(vector)                       \
    do {                                          \
        free(MOVE((vector)->items));              \
        (vector)->count = (vector)->capacity = 0; \
    } while (0)

/* `item` points at each item in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VECTOR_FOREACH(item, vector)                       \
    for (typeof(&*(vector)->items) item = (vector)->items; \
         item && item < (vector)->items + (vector)->count; item++)

/* Keep, in order, the items for which `condition` holds. In it, `item` points at each in turn. */
#define VECTOR_RETAIN(item, vector, condition)    \
    do {                                          \
        size_t kept_ = 0;                         \
        VECTOR_FOREACH(item, vector)              \
            if (condition)                        \
                (vector)->items[kept_++] = *item; \
        (vector)->count = kept_;                  \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

/* -1, 0 or 1, for qsort's comparisons. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Binary search: the first `index` below `count` at which the condition holds, or else `count`. The
 * condition must hold at every later index too. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIRST_WHERE(index, count, condition)          \
    ({                                                \
        size_t low_ = 0;                              \
        for (size_t high_ = (count); low_ < high_;) { \
            size_t index = (low_ + high_) / 2;        \
            if (condition)                            \
                high_ = index;                        \
            else                                      \
                low_ = index + 1;                     \
        }                                             \
        low_;                                         \
    })
// NOLINTEND(bugprone-macro-parentheses)
