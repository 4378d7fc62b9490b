/* What java.c takes from java_waits.c, as struct runtime describes them. */
#pragma once

#include "runtimes/runtime.h"

enum reason java_explain_wait(const struct profile *profile, uint32_t stack, enum reason reason);
unsigned java_stack_traits(const struct profile *profile, uint32_t stack);
