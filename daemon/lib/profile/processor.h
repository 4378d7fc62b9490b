/* The processor that a profile was recorded on, by its machine number in ELF. */
#pragma once

#include <elf.h>

#define PROCESSOR_OWN EM_X86_64

/* The kernel's name for one of a processor's system calls, or "" if this build does not know it. */
const char *syscall_name(unsigned processor, int number);
/* For this build's own processor; -1 if it does not know that name. */
int syscall_number(const char *name);
