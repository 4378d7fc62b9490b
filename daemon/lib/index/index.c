#include "index/index.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/cursor.h"

static bool unwind_table_is_valid(const uint32_t *words, const struct unwind_layout *layout) {
    for (uint32_t page = 0; page < layout->page_count; page++)
        if (words[page] > words[page + 1])
            return false;
    if (words[layout->page_count] != layout->row_count)
        return false;

    const struct unwind_row *rows = (const void *)(words + unwind_rows_word(layout));
    for (uint32_t i = 0; i < layout->row_count; i++)
        if (rows[i].rule >= layout->rule_count || rows[i].page_offset >> UNWIND_PAGE_SHIFT)
            return false;

    const struct unwind_rule *rules = (const void *)(words + unwind_rules_word(layout));
    for (uint32_t i = 0; i < layout->rule_count; i++)
        if (rules[i].type > UNWIND_UNSUPPORTED)
            return false;
    return true;
}

static bool build_id_is_valid(const char *text) {
    size_t length = strnlen(text, BUILD_ID_TEXT_SIZE);
    return length < BUILD_ID_TEXT_SIZE && strspn(text, "0123456789abcdef") == length;
}

bool index_parse(struct index *index) {
    const struct index_header *header = index->header;
    struct cursor cursor = cursor_over(header, index->size);
    uint64_t checksum = cursor_u64(&cursor);
    if (index->size < sizeof(*header) || header->version != INDEX_VERSION ||
        checksum != XXH3_64bits(cursor.at, cursor_left(&cursor)))
        return false;

    cursor_bytes(&cursor, sizeof(*header) - sizeof(checksum));
    index->segments = cursor_bytes(&cursor, header->segment_count * sizeof(*index->segments));
    index->functions = cursor_bytes(&cursor, header->function_count * sizeof(*index->functions));
    index->variables = cursor_bytes(&cursor, header->variable_count * sizeof(*index->variables));
    index->symbols = cursor_bytes(&cursor, header->symbol_count * sizeof(*index->symbols));
    index->unwind_table =
        cursor_bytes(&cursor, unwind_table_words(&header->layout) * sizeof(uint32_t));
    index->names = cursor_bytes(&cursor, header->names_size);
    return !cursor.overrun && header->segment_count <= UINT8_MAX && header->names_size > 0 &&
           index->names[header->names_size - 1] == '\0' && build_id_is_valid(header->build_id) &&
           unwind_table_is_valid(index->unwind_table, &header->layout);
}

int index_map(int fd, struct index *ret) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (status.st_size < (off_t)sizeof(struct index_header) || status.st_size > INDEX_BYTES_MAX)
        return -EBADMSG;

    struct index index = {.size = status.st_size};
    index.header = mmap(NULL, index.size, PROT_READ, MAP_SHARED, fd, 0);
    if (index.header == MAP_FAILED)
        return -errno;
    if (!index_parse(&index)) {
        index_unmap(&index);
        return -EBADMSG;
    }
    *ret = index;
    return 0;
}

void index_unmap(struct index *index) {
    if (index->header)
        munmap((void *)index->header, index->size);
    *index = (struct index){0};
}

void index_trim(const struct index *index) {
    if (index->header)
        madvise((void *)index->header, index->size, MADV_DONTNEED);
}

uint64_t index_address(const struct index *index, uint64_t file_offset) {
    for (uint32_t i = 0; i < index->header->segment_count; i++) {
        const struct index_segment *segment = &index->segments[i];
        if (file_offset - segment->offset < segment->size)
            return file_offset - segment->offset + segment->address;
    }
    return file_offset;
}

const struct index_function *functions_search(const struct residency *residency,
                                              const struct index_function *functions, size_t count,
                                              uint64_t address) {
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct index_function *function = &functions[middle];
        if (!residency_check(residency, function, sizeof(*function)))
            return NULL;
        if (address < function->start)
            high = middle;
        else if (address - function->start >= function->size)
            low = middle + 1;
        else
            return function;
    }
    return NULL;
}

const struct index_function *index_function_at(const struct index *index, uint64_t address) {
    return functions_search(&index->residency, index->functions, index->header->function_count,
                            address);
}

const struct index_function *index_variable_at(const struct index *index, uint64_t file_offset) {
    return functions_search(&index->residency, index->variables, index->header->variable_count,
                            file_offset);
}

const char *index_function_name(const struct index *index, const struct index_function *function) {
    if (function->name == 0 || function->name >= index->header->names_size)
        return NULL;
    const char *name = index->names + function->name;
    if (!residency_check(&index->residency, name, FUNCTION_NAME_MAX + 1))
        return NULL;
    return strnlen(name, FUNCTION_NAME_MAX + 1) <= FUNCTION_NAME_MAX ? name : NULL;
}
