#include "base/table.h"

#define CAPACITY_MIN 16

/* Open addressing with linear probing. The capacity is mixed into the hash, or copying one table
 * into a smaller one in slot order would pile every key into a single run. */
static size_t home_slot(const struct table *table, uint64_t key) {
    uint64_t mixed = (key ^ table->capacity) * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93U;
    return (mixed >> 32) & (table->capacity - 1);
}

static struct table_entry *probe(const struct table *table, uint64_t key) {
    size_t slot = home_slot(table, key);
    while (table->entries[slot].number && table->entries[slot].key != key)
        slot = (slot + 1) & (table->capacity - 1);
    return &table->entries[slot];
}

struct table_entry *table_find(const struct table *table, uint64_t key) {
    if (!table->count)
        return NULL;
    struct table_entry *entry = probe(table, key);
    return entry->number ? entry : NULL;
}

void table_prefetch(const struct table *table, uint64_t key) {
    if (table->count)
        __builtin_prefetch(&table->entries[home_slot(table, key)]);
}

static void resize(struct table *table, size_t capacity) {
    struct table resized = {.capacity = capacity, .count = table->count};
    resized.entries = xcalloc_dense(resized.capacity, sizeof(*resized.entries));
    TABLE_FOREACH(entry, table)
        *probe(&resized, entry->key) = *entry;
    free(table->entries);
    *table = resized;
}

void table_reserve(struct table *table, size_t count) {
    size_t capacity = CAPACITY_MIN;
    while (4 * count >= 3 * capacity)
        capacity *= 2;
    if (capacity > table->capacity)
        resize(table, capacity);
}

struct table_entry *table_insert(struct table *table, uint64_t key) {
    if (4 * table->count >= 3 * table->capacity)
        resize(table, MAX(2 * table->capacity, CAPACITY_MIN));
    struct table_entry *entry = probe(table, key);
    if (!entry->number) {
        entry->key = key;
        table->count++;
    }
    return entry;
}

/* Close the hole with later entries of the same run, so that no tombstone is needed. */
static void remove_slot(struct table *table, size_t hole) {
    size_t mask = table->capacity - 1;
    for (size_t slot = (hole + 1) & mask; table->entries[slot].number; slot = (slot + 1) & mask) {
        size_t home = home_slot(table, table->entries[slot].key);
        if (((slot - home) & mask) >= ((slot - hole) & mask)) {
            table->entries[hole] = table->entries[slot];
            hole = slot;
        }
    }
    table->entries[hole].number = 0;
    table->count--;
}

void table_remove(struct table *table, uint64_t key) {
    struct table_entry *entry = table_find(table, key);
    if (entry)
        remove_slot(table, entry - table->entries);
}

void table_retain(struct table *table, bool (*keep)(struct table_entry *, void *), void *context,
                  void (*release)(void *)) {
    for (size_t slot = 0; slot < table->capacity; slot++)
        while (table->entries[slot].number && !keep(&table->entries[slot], context)) {
            release(table->entries[slot].pointer);
            remove_slot(table, slot);
        }
    /* Shrink after a burst, so that its memory is not held and scanned for ever. */
    if (table->capacity > CAPACITY_MIN && table->count < table->capacity / 16)
        resize(table, table->capacity / 2);
}

void table_clear(struct table *table) {
    free(table->entries);
    *table = (struct table){0};
}

void table_free_values(struct table *table) {
    TABLE_FOREACH(entry, table)
        free(entry->pointer);
    table_clear(table);
}
