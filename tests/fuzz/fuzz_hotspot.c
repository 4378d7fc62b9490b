/* The input as the memory of a JVM, from address 0. Its first two words point at the VM's tables.
 */
#include "fuzz.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "indexer/hotspot.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    AUTO_CLOSE int memory_fd = memfd_create("memory", MFD_CLOEXEC);
    struct runtime_report report;
    if (io_write_all(memory_fd, bytes, size) ||
        hotspot_describe(memory_fd, &(struct hotspot_request){.types_at = 8}, &report))
        return 0;
    assert(memchr(report.version, 0, sizeof(report.version)));
    assert(memchr(report.problem, 0, sizeof(report.problem)));
    return 0;
}
