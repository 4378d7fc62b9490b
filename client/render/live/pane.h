/* A pane is the table that live `top` shows at one level of its drill-down.  */
#pragma once

#include "client/render/top.h"

enum level {
    LEVEL_PROCESSES,
    LEVEL_FUNCTIONS,
    LEVEL_CALLS,
};

/* One level of the drill-down, and the filter that led to it. */
struct scope {
    enum level level;
    enum label label;  /* that the rows of LEVEL_PROCESSES are by */
    char *title;       /* or NULL */
    enum label filter; /* that narrows the query */
    char *value;       /* its argument, or NULL; for LEVEL_CALLS, the function */
    size_t chosen_row;
};

void scope_clear(struct scope *scope);

/* What the keys have chosen, for every level. */
struct pane_settings {
    struct query query;
    enum top_order order;
    bool by_total;
    enum call_direction direction;
    char search[128]; /* only rows that hold this text */
};

struct pane {
    struct answer *answer;
    struct grid *grid;
    VECTOR(struct scope) targets; /* where each row leads; nowhere if it has no title */
};

/* Load the last of `depth` scopes, narrowed by all of them. Returns 0 or a logged error. */
int pane_load(const struct pane_settings *settings, const struct scope *path, size_t depth,
              struct pane **ret);
/* Make the table again from the same data, after a change of order, direction or search. */
void pane_arrange(struct pane *pane, const struct pane_settings *settings,
                  const struct scope *scope);
void pane_free(struct pane *pane);
DEFINE_AUTO(pane)
