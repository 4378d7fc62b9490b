#include "client/render/live/pane.h"

#include <string.h>

#include "base/buffer.h"

#define ROWS_MAX 2000
#define CALLS_MIN_SHARE 0.005

void scope_clear(struct scope *scope) {
    free(MOVE(scope->title));
    free(MOVE(scope->value));
}

static void pane_clear_rows(struct pane *pane) {
    grid_free(MOVE(pane->grid));
    VECTOR_FOREACH(target, &pane->targets)
        scope_clear(target);
    VECTOR_FREE(&pane->targets);
}

void pane_free(struct pane *pane) {
    if (!pane)
        return;
    pane_clear_rows(pane);
    answer_free(pane->answer);
    free(pane);
}

int pane_load(const struct pane_settings *settings, const struct scope *path, size_t depth,
              struct pane **ret) {
    AUTO_SELECTION narrowed = {0};
    for (const struct scope *scope = path; scope < path + depth; scope++)
        if (scope->value && scope->level != LEVEL_CALLS)
            selection_add(&narrowed, scope->filter, scope->value);
    struct query query = QUERY_WITH(&settings->query, .more_parts = PART_COUNTERS,
                                    .filters = &narrowed, .cuts_samples = true);

    const struct scope *scope = &path[depth - 1];
    bool of_processes = scope->level == LEVEL_PROCESSES;
    AUTO(pane) *pane = NEW(struct pane);
    int error =
        answer_load(&query, DETAIL_STACKS | (of_processes ? DETAIL_THREADS : 0), &pane->answer);
    if (error < 0)
        return error;
    pane_arrange(pane, settings, scope);
    *ret = MOVE(pane);
    return 0;
}

/* A glob that matches just this name. A comma would split the list, so it becomes '?'. */
static char *glob_for(const char *name) {
    struct buffer glob = {0};
    for (const char *at = name; *at; at++) {
        if (strchr("*?[\\", *at))
            buffer_uint(&glob, '\\', 1);
        buffer_uint(&glob, *at == ',' ? '?' : *at, 1);
    }
    buffer_uint(&glob, 0, 1);
    return (char *)glob.bytes;
}

/* From a label to its processes, from a process to its threads, from a thread to its functions. */
static struct scope row_target(const struct top *top, const struct top_row *row) {
    const char *name = top_row_name(top, row);
    struct scope target = {LEVEL_PROCESSES, LABEL_PID,
                           .filter = top->label == LABEL_THREAD ? LABEL_TID : top->label};
    if (top->label == LABEL_PARENT) {
        target.filter = LABEL_PPID;
        target.title = row->id ? xasprintf("children of %s %u", name, row->id) : NULL;
        target.value = xasprintf("%u", row->id);
        return target;
    }
    if (top->label != LABEL_PID && top->label != LABEL_THREAD) {
        target.title = *name ? xstrdup(name) : NULL;
        target.value = glob_for(name);
        return target;
    }
    uint32_t id = top->label == LABEL_PID ? row->thread->pid : row->thread->tid;
    target.level = top->label == LABEL_PID ? LEVEL_PROCESSES : LEVEL_FUNCTIONS;
    target.label = LABEL_THREAD;
    target.title = id ? xasprintf("%s %u", name, id) : NULL;
    target.value = xasprintf("%u", id);
    return target;
}

static void arrange_rows(struct pane *pane, const struct pane_settings *settings,
                         const struct scope *scope) {
    AUTO(top) *top = top_new(pane->answer, scope->label);
    top_sort(top, settings->order);
    size_t kept = 0;
    VECTOR_FOREACH(row, &top->rows) {
        AUTO_FREE char *text = xasprintf(
            "%u %s %s %s %s", scope->label == LABEL_THREAD ? row->thread->tid : row->thread->pid,
            top_row_name(top, row), profile_string(pane->answer->profile, row->thread->comm),
            profile_string(pane->answer->profile, row->thread->script),
            top->functions->list.items[row->hottest.function].name);
        if (kept < ROWS_MAX && strcasestr(text, settings->search)) {
            VECTOR_PUSH(&pane->targets, row_target(top, row));
            top->rows.items[kept++] = *row;
        }
    }
    top->rows.count = kept;
    pane->grid = top_table(top);
}

static struct scope function_target(const struct function *function) {
    return (struct scope){LEVEL_CALLS, .title = xstrdup(function->name),
                          .value = xstrdup(function->name)};
}

static void arrange_functions(struct pane *pane, const struct pane_settings *settings,
                              const struct functions *functions) {
    AUTO_VECTOR function_weights rows = {0};
    functions_weigh(functions, &rows);
    VECTOR_RETAIN(row, &rows,
                  strcasestr(functions->list.items[row->function].name, settings->search));
    function_weights_rank(functions, &rows, settings->by_total, ROWS_MAX);
    VECTOR_FOREACH(row, &rows)
        VECTOR_PUSH(&pane->targets, function_target(&functions->list.items[row->function]));
    pane->grid = function_table(pane->answer, functions, &rows, settings->by_total);
}

static void arrange_calls(struct pane *pane, const struct pane_settings *settings,
                          const struct functions *functions, const char *name) {
    AUTO(call_tree) *tree = call_tree_new(functions, name, settings->direction);
    CLEANUP(call_lines_clear) call_lines lines = call_tree_lines(tree, CALLS_MIN_SHARE, ROWS_MAX);
    size_t kept = 0;
    VECTOR_FOREACH(line, &lines) {
        const struct function *function = &line->node->function;
        if (line->depth && !strcasestr(function->name, settings->search)) {
            free(line->branches);
            continue;
        }
        bool leads_on = line->depth && function->kind != FRAME_MARKER;
        VECTOR_PUSH(&pane->targets, leads_on ? function_target(function) : (struct scope){0});
        lines.items[kept++] = *line;
    }
    lines.count = kept;
    pane->grid = call_table(pane->answer, tree, &lines);
}

void pane_arrange(struct pane *pane, const struct pane_settings *settings,
                  const struct scope *scope) {
    pane_clear_rows(pane);
    if (scope->level == LEVEL_PROCESSES) {
        arrange_rows(pane, settings, scope);
        return;
    }
    AUTO(functions) *functions = functions_new(pane->answer->profile);
    if (scope->level == LEVEL_FUNCTIONS)
        arrange_functions(pane, settings, functions);
    else
        arrange_calls(pane, settings, functions, scope->value);
}
