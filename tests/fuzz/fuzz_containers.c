/* The input as a file in which a container runtime keeps names. A rootless one's is its user's. */
#include "fuzz.h"

#include <assert.h>
#include <string.h>

#include "indexer/containers.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct container_names names;
    int error = container_names_read((struct text){(const char *)bytes, size}, "1d", &names);
    assert(!error == !!*names.name);
    assert(memchr(names.name, 0, sizeof(names.name)) && memchr(names.pod, 0, sizeof(names.pod)));
    return 0;
}
