/* A hash table from any 64-bit key to a number or pointer that is not zero. All zeroes is an
 * empty table. */
#pragma once

#include "base/vector.h"

struct table_entry {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
};

struct table {
    struct table_entry *entries;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

/* The key's entry, or NULL. Valid until the table changes. */
struct table_entry *table_find(const struct table *table, uint64_t key);

/* Start loading the key's slot, ahead of a lookup that would miss the cache. */
void table_prefetch(const struct table *table, uint64_t key);

/* Make room for so many entries in all. */
void table_reserve(struct table *table, size_t count);

/* The key's entry. A new one holds zero, and the caller must give it a value at once. */
struct table_entry *table_insert(struct table *table, uint64_t key);

void table_remove(struct table *table, uint64_t key);

/* Remove the entries that `keep` refuses, and pass their pointers to `release`.
 * `keep` may see an entry that it kept a second time. */
void table_retain(struct table *table, bool (*keep)(struct table_entry *, void *), void *context,
                  void (*release)(void *));

/* Empty the table and release its memory, though not what its values point at. */
void table_clear(struct table *table);

/* The same, and free() what they point at. */
void table_free_values(struct table *table);

static inline uint64_t table_number(const struct table *table, uint64_t key) {
    const struct table_entry *entry = table_find(table, key);
    return entry ? entry->number : 0;
}

static inline void *table_pointer(const struct table *table, uint64_t key) {
    const struct table_entry *entry = table_find(table, key);
    return entry ? entry->pointer : NULL;
}

/* A pointer to the vector's item for `key`. For a new key, the last argument is appended first.
 * `positions` is a table that maps each key to its item's position, counted from 1. */
#define VECTOR_FOR_KEY(vector, positions, key, ...)                   \
    ({                                                                \
        struct table_entry *position_ = table_insert(positions, key); \
        if (!position_->number) {                                     \
            VECTOR_PUSH(vector, __VA_ARGS__);                         \
            position_->number = (vector)->count;                      \
        }                                                             \
        VECTOR_AT(vector, position_->number - 1);                     \
    })

#define AUTO_TABLE CLEANUP(table_clear) struct table

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TABLE_FOREACH(entry, table)                                      \
    for (struct table_entry *entry = (table)->entries;                   \
         entry && entry < (table)->entries + (table)->capacity; entry++) \
        if (entry->number)
// NOLINTEND(bugprone-macro-parentheses)
