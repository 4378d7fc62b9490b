#include "client/query.h"

static struct query query = {.parts = 1U << KIND_CPU};

const struct option_group shared_option_groups[] = {{0}};

const struct query *query_from_options(void) {
    return &query;
}
