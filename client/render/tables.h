/* The tables of functions and of calls, which `report` prints and `top` shows. */
#pragma once

#include "client/analysis/call_tree.h"
#include "client/render/answer.h"
#include "client/render/grid.h"

enum style function_style(const struct function *function);
enum style kind_style(const struct answer *answer);

/* "TIME", "FAULTS" or "COUNT". */
const char *weight_title(const struct answer *answer);

/* "PID", "THREAD" and so on. */
const char *label_title(enum label label);

/* "850", "12.3k", "4.56M". */
struct unit_text count_text(double count);

struct call_line {
    const struct call_node *node;
    int depth;
    char *branches; /* what to draw before the name */
};
typedef VECTOR(struct call_line) call_lines;

/* The nodes that have `min_share` of the root's weight, in the order in which they are drawn; of
 * those, the `limit` heaviest, or all if that is 0. */
call_lines call_tree_lines(const struct call_tree *tree, double min_share, size_t limit);
void call_lines_clear(call_lines *lines);

struct grid *function_table(const struct answer *answer, const struct functions *functions,
                            const function_weights *rows, bool by_total);
struct grid *call_table(const struct answer *answer, const struct call_tree *tree,
                        const call_lines *lines);

/* Adds function, module and space. */
void json_add_function(struct json_object *object, const struct function *function);
