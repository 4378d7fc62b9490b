/* Weight by function. A function is the frames that agree in
 * name, module and kind, whatever their address. A wait's reason counts as a function at its leaf,
 * as in folded text. All borrow from the profile. */
#pragma once

#include "client/analysis/weights.h"
#include "profile/selection.h"

struct function {
    const char *name;
    const char *module; /* its path */
    uint8_t kind;       /* enum frame_kind */
    bool is_system;     /* in the kernel or the C library, or a marker */
    uint32_t frame;     /* its first, or 0 */
};

struct functions {
    const struct profile *profile;
    VECTOR(struct function) list; /* 0 is none */
    uint32_t *of_frame;
    uint32_t of_reason[REASON_COUNT];
    uint32_t of_empty_stack;
};

struct functions *functions_new(const struct profile *profile);
void functions_free(struct functions *functions);
DEFINE_AUTO(functions)

/* "user", "kernel", "jit", "interpreted", "inlined", or "" for a marker. */
const char *function_space(const struct function *function);
/* The module's file name, without its folder. */
const char *function_module(const struct function *function);
bool function_is_in_libc(const struct function *function);

/* Whether a user's word names it: wholly, or as "work" does "work (app.py)". */
bool function_is_called(const char *name, enum frame_kind kind, const char *word);

/* The function that a sample's weight counts as self for: its leaf; for a wait, whose leaf is
 * always the scheduler, the innermost function outside the kernel and the C library, if there is
 * one; for memory, likewise outside the allocator and what only passes a request on to it. */
uint32_t functions_self(const struct functions *functions, const struct sample *sample);
/* The sample's stack up to that function; 0 for a wait that has no such function. */
uint32_t functions_self_stack(const struct functions *functions, const struct sample *sample);

struct function_weight {
    uint32_t process; /* string: its name */
    uint32_t function;
    uint64_t self;  /* by functions_self() */
    uint64_t total; /* a stack counts once, however often the function recurs in it */
};
typedef VECTOR(struct function_weight) function_weights;

/* Append one row for each function in each process name, in the order of a walk of the stacks. */
void functions_weigh(const struct functions *functions, function_weights *ret);
/* The same for these weights in place of the profile's samples. A process's rows are together, in
 * no order. */
void functions_weigh_stacks(const struct functions *functions, const stack_weights *weights,
                            function_weights *ret);

/* Sort from the heaviest, by self or by total, and keep the first `limit`; 0 keeps all. */
void function_weights_rank(const struct functions *functions, function_weights *weights,
                           bool by_total, size_t limit);
