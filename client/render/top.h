/* The rows of `lookback top` as a table and as JSON. */
#pragma once

#include "client/analysis/top.h"
#include "client/render/tables.h"

/* One line on the whole host, abbreviated if it is wider than `width`; empty for an input. */
struct phrase host_phrase(const struct answer *answer, int width);
/* Another, on its available memory and its pressure; empty if neither was recorded. */
struct phrase host_memory_phrase(const struct answer *answer);
struct grid *top_table(const struct top *top);
struct json_object *top_json(const struct top *top);
