#include "profile/processor.h"

#include <string.h>

#include "base/memory.h"

static const char *const names[] = {
#include "syscall_names.inc"
};

const char *syscall_name(unsigned processor, int number) {
    return processor == PROCESSOR_OWN && (size_t)number < LENGTH(names) ? names[number] ?: "" : "";
}

int syscall_number(const char *name) {
    for (size_t i = 0; i < LENGTH(names); i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return (int)i;
    return -1;
}
