/* The walk of DWARF's entries, and Go's line tables. The client must accept the answer. */
#include "fuzz.h"
#include "indexer/compile_units.h"
#include "indexer/golang.h"

#define ADDRESS_COUNT 300

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    AUTO(binary) *binary = NULL;
    if (!size || binary_from_memory(xmemdup(bytes, size), size, &binary) < 0)
        return 0;
    uint64_t addresses[ADDRESS_COUNT];
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        addresses[i] = (uint32_t)binary_section(binary, ".text").address + 3 * i;
    AUTO(locations) *locations = locations_new(cursor_over(addresses, sizeof(addresses)));
    AUTO_BUFFER answer = {0};
    if (golang_locate(binary, locations))
        locations_write(locations, LINES_READ, &answer);
    else
        compile_units_locate(binary, locations, &answer);

    AUTO(inline_stacks) *inlined = NULL;
    if (inline_stacks_parse(cursor_over(answer.bytes, answer.size), ADDRESS_COUNT, &inlined) < 0)
        abort();
    return 0;
}
