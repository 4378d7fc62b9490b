/* All that goes into an index: symbols, stubs, MiniDebugInfo, call frame information, Go's table
 * and instructions. Whatever the file, the daemon must accept the index. Then the same file's
 * entries for uprobes. */
#include "fuzz.h"
#include "indexer/build.h"
#include "indexer/entries.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    AUTO(binary) *binary = NULL;
    if (!size || binary_from_memory(xmemdup(bytes, size), size, &binary) < 0)
        return 0;
    AUTO_BUFFER output = {0};
    index_build(binary, NULL, (const char *const[]){"sink", NULL}, &output);
    if (!index_parse(&(struct index){.header = (const void *)output.bytes, .size = output.size}))
        abort();
    entries_write(binary, NULL, (const char *const[]){NULL}, &output);
    return 0;
}
