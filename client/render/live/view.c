#include "client/render/live/view.h"

#include <string.h>

#include "base/buffer.h"
#include "client/render/tables.h"

#define ROWS_MAX 2000
#define CALLS_MIN_SHARE 0.005

void place_clear(struct place *place) {
    free(MOVE(place->title));
    free(MOVE(place->value));
}

static void page_clear_rows(struct page *page) {
    grid_free(MOVE(page->grid));
    VECTOR_FOREACH(target, &page->targets)
        place_clear(target);
    VECTOR_FREE(&page->targets);
}

void page_free(struct page *page) {
    if (!page)
        return;
    page_clear_rows(page);
    answer_free(page->answer);
    free(page);
}

int page_load(const struct page_settings *settings, const struct place *path, size_t depth,
              struct page **ret) {
    AUTO_SELECTION narrowed = {0};
    for (const struct place *place = path; place < path + depth; place++)
        if (place->value && place->level != LEVEL_CALLS)
            selection_add(&narrowed, place->filter, place->value);
    struct query query =
        QUERY_WITH(&settings->query, .more_parts = PART_COUNTERS, .filters = &narrowed);

    const struct place *place = &path[depth - 1];
    bool of_tasks = place->level == LEVEL_TASKS;
    AUTO(page) *page = NEW(struct page);
    int error = answer_load(&query, DETAIL_STACKS | (of_tasks ? DETAIL_THREADS : 0), &page->answer);
    if (error < 0)
        return error;
    page_arrange(page, settings, place);
    *ret = MOVE(page);
    return 0;
}

/* A glob that matches just this name. A comma would split the list, so any character will do. */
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
static struct place task_target(const struct tasks *tasks, const struct task *task) {
    const char *name = task_name(tasks, task);
    struct place target = {LEVEL_TASKS, LABEL_PID,
                           .filter = tasks->label == LABEL_THREAD ? LABEL_TID : tasks->label};
    if (tasks->label != LABEL_PID && tasks->label != LABEL_THREAD) {
        target.title = *name ? xstrdup(name) : NULL;
        target.value = glob_for(name);
        return target;
    }
    uint32_t id = tasks->label == LABEL_PID ? task->thread->pid : task->thread->tid;
    target.level = tasks->label == LABEL_PID ? LEVEL_TASKS : LEVEL_FUNCTIONS;
    target.label = LABEL_THREAD;
    target.title = id ? xasprintf("%s %u", name, id) : NULL;
    target.value = xasprintf("%u", id);
    return target;
}

static void arrange_tasks(struct page *page, const struct page_settings *settings,
                          const struct place *place) {
    AUTO(tasks) *tasks = tasks_new(page->answer, &settings->query, place->label);
    tasks_sort(tasks, settings->order);
    size_t kept = 0;
    VECTOR_FOREACH(task, &tasks->list) {
        AUTO_FREE char *text = xasprintf(
            "%u %s %s %s %s", place->label == LABEL_THREAD ? task->thread->tid : task->thread->pid,
            task_name(tasks, task), profile_string(page->answer->profile, task->thread->comm),
            profile_string(page->answer->profile, task->thread->script),
            task->hottest ? task->hottest->name : "");
        if (kept < ROWS_MAX && strcasestr(text, settings->search)) {
            VECTOR_PUSH(&page->targets, task_target(tasks, task));
            tasks->list.items[kept++] = *task;
        }
    }
    tasks->list.count = kept;
    page->grid = tasks_table(tasks, &settings->query);
}

static struct place function_target(const struct function *function) {
    return (struct place){LEVEL_CALLS, .title = xstrdup(function->name),
                          .value = xstrdup(function->name)};
}

static void arrange_functions(struct page *page, const struct page_settings *settings,
                              const struct functions *functions) {
    AUTO_VECTOR function_weights rows = {0};
    functions_weigh(functions, &rows);
    size_t kept = 0;
    VECTOR_FOREACH(row, &rows)
        if (strcasestr(functions->list.items[row->function].name, settings->search))
            rows.items[kept++] = *row;
    rows.count = kept;
    function_weights_rank(functions, &rows, settings->by_total, ROWS_MAX);
    VECTOR_FOREACH(row, &rows)
        VECTOR_PUSH(&page->targets, function_target(&functions->list.items[row->function]));
    page->grid =
        function_table(page->answer, &settings->query, functions, &rows, settings->by_total);
}

static void arrange_calls(struct page *page, const struct page_settings *settings,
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
        VECTOR_PUSH(&page->targets, leads_on ? function_target(function) : (struct place){0});
        lines.items[kept++] = *line;
    }
    lines.count = kept;
    page->grid = call_table(page->answer, &settings->query, tree, &lines);
}

void page_arrange(struct page *page, const struct page_settings *settings,
                  const struct place *place) {
    page_clear_rows(page);
    if (place->level == LEVEL_TASKS) {
        arrange_tasks(page, settings, place);
        return;
    }
    AUTO(functions) *functions = functions_new(page->answer->profile);
    if (place->level == LEVEL_FUNCTIONS)
        arrange_functions(page, settings, functions);
    else
        arrange_calls(page, settings, functions, place->value);
}
