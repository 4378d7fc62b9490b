/* The kernel's tracepoints and functions, and which of them it is not safe to probe. Errors are
 * logged. */
#pragma once

#include "base/memory.h"

typedef void (*name_visitor)(void *context, const char *name);

/* Each as "category:name". tracefs need not be mounted. */
int tracepoints_visit(name_visitor visit, void *context);
/* The number by which perf events know one. */
int tracepoint_id(const char *name, uint64_t *ret);

int kernel_functions_visit(name_visitor visit, void *context);

/* Why it must not be probed, in words that can follow its name and a colon; or NULL. */
const char *tracepoint_danger(const char *name);
const char *kernel_function_danger(const char *name);
