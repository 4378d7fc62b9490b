/* A view is what the live screen shows at one level of its drill-down. Knows nothing of the screen.
 */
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
};

void scope_clear(struct scope *scope);

/* What the keys have chosen, for every level. */
struct view_settings {
    struct query query;
    enum top_order order;
    bool by_total;
    enum call_direction direction;
    char search[128]; /* only rows that hold this text */
};

struct view {
    struct answer *answer;
    struct grid *grid;
    VECTOR(struct scope) targets; /* where each row leads; nowhere if it has no title */
};

/* Load the last of `depth` scopes, narrowed by all of them. Returns 0 or a logged error. */
int view_load(const struct view_settings *settings, const struct scope *path, size_t depth,
              struct view **ret);
/* Make the table again from the same data, after a change of order, direction or search. */
void view_arrange(struct view *view, const struct view_settings *settings,
                  const struct scope *scope);
void view_free(struct view *view);
DEFINE_AUTO(view)
