#include "profile/processor.h"

#include "base/memory.h"

static const char *const names[] = {
#include "syscall_names.inc"
};

const char *syscall_name(unsigned processor, int number) {
    return processor == PROCESSOR_OWN && (size_t)number < LENGTH(names) ? names[number] ?: "" : "";
}
