#include "indexer/vm_tables.h"

#include <string.h>
#include <xxhash.h>

#include "base/table.h"
#include "base/text.h"

#define ENTRIES_MAX 4096
#define PAGE_BYTES 4096
#define CACHED_PAGES 64

/* VMStructEntry and VMTypeEntry. A table ends with an entry that has no name. */
enum {
    FIELD_NAME = 8,
    FIELD_IS_STATIC = 24,
    FIELD_OFFSET = 32,
    FIELD_ADDRESS = 40,
    FIELD_BYTES = 48
};
enum {
    TYPE_SIZE = 32,
    TYPE_BYTES = 40
};

struct vm_tables {
    int memory_fd;
    struct table fields, types; /* by the hash of a name: one more than its number */
    struct page {
        uint64_t number_plus_1;
        uint8_t bytes[PAGE_BYTES];
    } pages[CACHED_PAGES];
};

static uint8_t byte_at(struct vm_tables *tables, uint64_t address) {
    uint64_t number = address / PAGE_BYTES;
    struct page *page = &tables->pages[number % CACHED_PAGES];
    if (page->number_plus_1 != number + 1) {
        page->number_plus_1 = number + 1;
        ssize_t got =
            pread(tables->memory_fd, page->bytes, PAGE_BYTES, (off_t)(number * PAGE_BYTES));
        got = MAX(got, 0);
        memset(page->bytes + got, 0, PAGE_BYTES - got);
    }
    return page->bytes[address % PAGE_BYTES];
}

uint64_t vm_read(struct vm_tables *tables, uint64_t address, size_t bytes) {
    uint64_t value = 0;
    while (bytes--)
        value = value << 8 | byte_at(tables, address + bytes);
    return value;
}

struct vm_text vm_read_text(struct vm_tables *tables, uint64_t address, size_t bytes) {
    struct vm_text text = {0};
    for (size_t i = 0; i < MIN(bytes, sizeof(text.text) - 1); i++)
        if (!(text.text[i] = (char)byte_at(tables, address + i)))
            break;
    return text;
}

static uint64_t key_of(struct text name) {
    return XXH3_64bits(name.at, name.length);
}

static struct vm_text name_at(struct vm_tables *tables, uint64_t pointer) {
    return vm_read_text(tables, vm_read(tables, pointer, 8), SIZE_MAX);
}

struct vm_tables *vm_tables_read(int memory_fd, uint64_t fields_at, uint64_t types_at) {
    struct vm_tables *tables = NEW(struct vm_tables);
    tables->memory_fd = memory_fd;
    uint64_t entry = vm_read(tables, fields_at, 8);
    for (int i = 0; i < ENTRIES_MAX && vm_read(tables, entry, 8); i++, entry += FIELD_BYTES) {
        struct vm_text type = name_at(tables, entry), member = name_at(tables, entry + FIELD_NAME);
        AUTO_FREE char *name = xasprintf("%s::%s", type.text, member.text);
        bool is_static = vm_read(tables, entry + FIELD_IS_STATIC, 4);
        table_insert(&tables->fields, key_of(text_of(name)))->number =
            1 + vm_read(tables, entry + (is_static ? FIELD_ADDRESS : FIELD_OFFSET), 8);
    }
    entry = vm_read(tables, types_at, 8);
    for (int i = 0; i < ENTRIES_MAX && vm_read(tables, entry, 8); i++, entry += TYPE_BYTES) {
        struct vm_text type = name_at(tables, entry);
        table_insert(&tables->types, key_of(text_of(type.text)))->number =
            1 + vm_read(tables, entry + TYPE_SIZE, 8);
    }
    return tables;
}

void vm_tables_free(struct vm_tables *tables) {
    if (!tables)
        return;
    table_clear(&tables->fields);
    table_clear(&tables->types);
    free(tables);
}

static struct vm_field find_first(const struct table *table, const char *names) {
    for (struct text rest = text_of(names); rest.length;) {
        const struct table_entry *entry = table_find(table, key_of(text_take_word(&rest)));
        if (entry)
            return (struct vm_field){true, entry->number - 1};
    }
    return (struct vm_field){0};
}

struct vm_field vm_field(const struct vm_tables *tables, const char *names) {
    return find_first(&tables->fields, names);
}

uint64_t vm_type_bytes(const struct vm_tables *tables, const char *names) {
    return find_first(&tables->types, names).place;
}
