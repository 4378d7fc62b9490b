/* Any bytes as the file of --input. */
#include <sys/mman.h>

#include "base/io.h"
#include "client/formats/input.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    if (fd < 0 || io_write_all(fd, bytes, size) < 0)
        abort();
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    AUTO(profile) *profile = profile_new();
    input_read(path, &(struct input_options){.span_ns = NS_PER_S}, profile);
    return 0;
}
