/* A folded profile's stacks in the order in which a flame graph draws them. */
#pragma once

#include "client/render/flame/palette.h"

struct flame_function {
    const char *name;
    uint8_t role; /* enum role */
    uint8_t shade;
};

struct flame_node {
    uint32_t function;
    uint32_t depth;
    uint32_t end; /* its descendants are the nodes after it and before this one */
};

struct flame_tree {
    const struct profile *profile;           /* borrowed */
    VECTOR(struct flame_function) functions; /* the root's, then in order of name */
    VECTOR(struct flame_node) nodes;         /* in preorder; siblings in order of name */
    uint32_t *node_of_stack;                 /* for each stack that a sample has */
};

/* `folded` is what profile_fold() or flame_copy_samples() made, and must outlive the tree. */
struct flame_tree *flame_tree_new(const struct profile *folded);
void flame_tree_free(struct flame_tree *tree);
DEFINE_AUTO(flame_tree)

/* Turn each node's own value into the sum over it and its descendants. */
void flame_tree_accumulate(const struct flame_tree *tree, double *values);

/* Add a folded profile's samples to another, each with the number that `spans` has for its span, or
 * with 0 if that is NULL. Frames that folded text would not tell apart become one. */
void flame_copy_samples(struct profile *into, const struct profile *folded, const uint32_t *spans,
                        bool reverse);
