/* The callers or the callees of a function, as a tree. */
#pragma once

#include "client/analysis/functions.h"

enum call_direction {
    CALLERS, /* of its innermost call in each stack, ending in the process's name */
    CALLEES, /* of its outermost */
};

struct call_node {
    struct function function; /* a marker, for a process's name */
    uint64_t total;
    uint64_t self; /* of stacks that end here */
    uint32_t rank; /* by total, among all nodes */
    uint32_t parent;
    uint32_t child, sibling; /* from the heaviest; 0 ends them */
};

struct call_tree {
    enum call_direction direction;
    /* 0 is the root, whose total is 0 if there is no such function. */
    VECTOR(struct call_node) nodes;
};

/* `pattern` is a function's name, or else a glob. The tree borrows it, and from the profile. */
struct call_tree *call_tree_new(const struct functions *functions, const char *pattern,
                                enum call_direction direction);
void call_tree_free(struct call_tree *tree);
DEFINE_AUTO(call_tree)
