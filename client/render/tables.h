/* The tables of functions and of calls, which `report` prints and `top` shows. */
#pragma once

#include "client/analysis/call_tree.h"
#include "client/query/answer.h"
#include "client/render/grid.h"

/* The rows that a table has unless --limit says otherwise. JSON has them all. */
#define LIMIT_UNSET UINT64_MAX
#define LIMIT_DEFAULT 30

static inline size_t limit_rows(uint64_t limit, const struct query *query) {
    return limit != LIMIT_UNSET ? limit : query->json ? 0 : LIMIT_DEFAULT;
}

/* On stderr, if a table was cut short. */
void describe_limit(size_t shown, size_t count, const char *things);

enum style function_style(const struct function *function);
enum style kind_style(const struct query *query);

/* "TIME", "FAULTS" or "COUNT". */
const char *weight_title(const struct answer *answer, const struct query *query);

/* "PID", "THREAD" and so on. */
const char *label_title(enum label label);

/* "850", "12.3k", "4.56M". */
struct unit_text count_text(double count);

struct grid *function_table(const struct answer *answer, const struct query *query,
                            const struct functions *functions, const function_weights *rows,
                            bool by_total);
struct grid *call_table(const struct answer *answer, const struct query *query,
                        const struct call_tree *tree, const call_lines *lines);

/* Adds function, module and space. */
void json_add_function(struct json_object *object, const struct function *function);
