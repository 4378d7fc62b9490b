/* What the live view shows at one level of its drill-down. Knows nothing of the screen. */
#pragma once

#include "client/analysis/call_tree.h"
#include "client/analysis/top.h"

enum level {
    LEVEL_TASKS,
    LEVEL_FUNCTIONS,
    LEVEL_CALLS,
};

/* A place in the drill-down, and the narrowing that led to it. */
struct place {
    enum level level;
    enum label label;  /* of the tasks */
    char *title;       /* or NULL */
    enum label filter; /* and */
    char *value;       /* its argument, or NULL; for LEVEL_CALLS, the function */
};

void place_clear(struct place *place);

/* What the keys have chosen, for every level. */
struct page_settings {
    struct query query;
    enum task_order order;
    bool by_total;
    enum call_direction direction;
    char search[128]; /* only rows that hold this text */
};

struct page {
    struct answer *answer;
    struct grid *grid;
    VECTOR(struct place) targets; /* where each row leads; nowhere if it has no title */
};

/* Load the last of `depth` places, narrowed by all of them. Returns 0 or a logged error. */
int page_load(const struct page_settings *settings, const struct place *path, size_t depth,
              struct page **ret);
/* Make the table again from the same data, after a change of order, direction or search. */
void page_arrange(struct page *page, const struct page_settings *settings,
                  const struct place *place);
void page_free(struct page *page);
DEFINE_AUTO(page)
