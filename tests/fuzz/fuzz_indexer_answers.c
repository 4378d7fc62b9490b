/* What comes out of the sandbox, which a hostile file may have taken over: indexes and lines. */
#include <xxhash.h>

#include "fuzz.h"
#include "index/index.h"
#include "index/inline_stacks.h"

#define ADDRESS_COUNT 20

static volatile size_t sink;

static void index_read(const uint8_t *bytes, size_t size) {
    AUTO_FREE struct index_header *header = xmemdup(bytes, size);
    header->checksum = XXH3_64bits(bytes + sizeof(uint64_t), size - sizeof(uint64_t));
    struct index index = {.header = header, .size = size};
    if (!index_parse(&index))
        return;
    for (uint32_t i = 0; i < header->function_count; i++) {
        uint64_t address = index_address(&index, index.functions[i].start);
        const struct index_function *function = index_function_at(&index, address);
        sink = strlen((function ? index_function_name(&index, function) : NULL) ?: "");
    }
    sink = strlen(header->build_id) + index.unwind_table[unwind_table_words(&header->layout) - 1];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size >= sizeof(struct index_header))
        index_read(bytes, size);
    AUTO(inline_stacks) *inlined = NULL;
    if (inline_stacks_parse(cursor_over(bytes, size), ADDRESS_COUNT, &inlined) < 0)
        return 0;
    for (uint32_t i = 0; i < inlined->starts.items[ADDRESS_COUNT]; i++)
        sink =
            strlen(inlined->locations.items[i].function) + strlen(inlined->locations.items[i].file);
    return 0;
}
