#include "profile/profile.h"

static const char *const names[] = {
#include "syscall_names.inc"
};

const char *syscall_name(int number) {
    return number >= 0 && (size_t)number < LENGTH(names) ? names[number] : NULL;
}
