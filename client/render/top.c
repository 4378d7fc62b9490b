/* Tasks as a table and as JSON. */
#include <string.h>

#include "client/analysis/top.h"
#include "client/render/tables.h"

static const char *const thread_counter_keys[THREAD_COUNTER_COUNT] = {
    [THREAD_USER_US] = "user_us",
    [THREAD_SYSTEM_US] = "system_us",
    [THREAD_RUNNABLE_US] = "runnable_us",
    [THREAD_BLOCKED_US] = "blocked_us",
    [THREAD_VOLUNTARY_SWITCHES] = "voluntary_switches",
    [THREAD_INVOLUNTARY_SWITCHES] = "involuntary_switches",
    [THREAD_MIGRATIONS] = "migrations",
    [THREAD_MINOR_FAULTS] = "minor_faults",
    [THREAD_MAJOR_FAULTS] = "major_faults",
};

/* The host's counters that are times come first. */
static const char *const host_time_names[HOST_SWITCHES] = {
    [HOST_USER_US] = "user",     [HOST_SYSTEM_US] = "sys", [HOST_IDLE_US] = "idle",
    [HOST_IOWAIT_US] = "iowait", [HOST_IRQ_US] = "irq",    [HOST_SOFTIRQ_US] = "softirq",
    [HOST_STEAL_US] = "steal",
};

struct host {
    uint32_t cpus;
    uint64_t values[HOST_COUNTER_COUNT];
};

static struct host host_of(const struct answer *answer) {
    struct host host = {0};
    VECTOR_FOREACH(window, &answer->profile->windows) {
        host.cpus = MAX(host.cpus, window->cpus);
        for (int i = 0; i < HOST_COUNTER_COUNT; i++)
            host.values[i] += window->host[i];
    }
    return host;
}

static double host_percent(const struct host *host, int counter) {
    double all = 0;
    for (size_t i = 0; i < LENGTH(host_time_names); i++)
        all += (double)host->values[i];
    return percent_of((double)host->values[counter], all);
}

/* Of one CPU. */
static double task_percent(const struct tasks *tasks, const struct task *task,
                           enum task_order order) {
    return percent_of((double)task_measure(task, order),
                      (double)tasks->answer->recorded_ns / NS_PER_US);
}

static struct host_text host_text(const struct answer *answer, bool brief) {
    static const char *const as_in_top[HOST_SWITCHES] = {
        [HOST_USER_US] = "us",   [HOST_SYSTEM_US] = "sy", [HOST_IDLE_US] = "id",
        [HOST_IOWAIT_US] = "wa", [HOST_IRQ_US] = "hi",    [HOST_SOFTIRQ_US] = "si",
        [HOST_STEAL_US] = "st",
    };
    struct host host = host_of(answer);
    struct host_text out;
    int used = snprintf(out.text, sizeof(out.text), "%u CPUs:", host.cpus);
    for (int i = 0; i < (int)LENGTH(host_time_names); i++)
        used += snprintf(out.text + used, sizeof(out.text) - used, "%s %.1f%s %s", i ? "," : "",
                         host_percent(&host, i), i ? "" : "%",
                         (brief ? as_in_top : host_time_names)[i]);
    double seconds = (double)answer->recorded_ns / NS_PER_S;
    snprintf(out.text + used, sizeof(out.text) - used, "; %s %s/s",
             count_text((double)host.values[HOST_SWITCHES] / seconds).text,
             brief ? "cs" : "switches");
    return out;
}

struct host_text answer_host_text(const struct answer *answer, int width) {
    if (!answer->recorded_ns)
        return (struct host_text){0};
    struct host_text whole = host_text(answer, false);
    return text_width(whole.text) <= width ? whole : host_text(answer, true);
}

static bool has_ids(const struct tasks *tasks) {
    return tasks->label == LABEL_PID || tasks->label == LABEL_THREAD;
}

static bool shows_selected(const struct query *query) {
    return task_order_for(query) == ORDER_SELECTED;
}

static struct grid *table_new(const struct tasks *tasks, const struct query *query) {
    static const struct column counter_columns[] = {
        {"CPU%", .right = true},
        {"USER%", .right = true, .drop = 4},
        {"SYS%", .right = true, .drop = 1},
        {"RUNNABLE", .right = true},
        {"BLOCKED", .right = true},
        {"SWITCHES", .right = true, .drop = 3},
        {"MIGR", .right = true, .drop = 7},
        {"FAULTS", .right = true, .drop = 2},
        {"MAJOR", .right = true, .drop = 6},
    };
    bool threads = tasks->label == LABEL_THREAD;
    struct grid *grid = grid_new(NULL, 0);
    if (has_ids(tasks))
        VECTOR_PUSH(&grid->columns, (struct column){threads ? "TID" : "PID", .right = true});
    VECTOR_PUSH(&grid->columns,
                (struct column){tasks->label == LABEL_PID ? "PROCESS" : label_title(tasks->label),
                                .min_width = has_ids(tasks) ? 12 : 20});
    VECTOR_PUSH(&grid->columns, threads ? (struct column){"PROCESS", .min_width = 10, .drop = 5}
                                        : (struct column){"THR", .right = true, .drop = 5});
    for (size_t i = 0; tasks->answer->timed && i < LENGTH(counter_columns); i++)
        VECTOR_PUSH(&grid->columns, counter_columns[i]);
    if (shows_selected(query))
        VECTOR_PUSH(&grid->columns, (struct column){"SELECTED", .right = true});
    VECTOR_PUSH(&grid->columns, (struct column){"HOTTEST", .min_width = 24});
    return grid;
}

static void add_count(struct grid *grid, uint64_t count) {
    grid_add(grid, count ? STYLE_PLAIN : STYLE_DIM, "%s", count_text((double)count).text);
}

static void add_time(struct grid *grid, enum style style, uint64_t us) {
    int64_t ns = (int64_t)MIN(us, INT64_MAX / NS_PER_US / 2) * NS_PER_US;
    grid_add(grid, us ? style : STYLE_DIM, "%s", us ? duration_text(ns).text : "0");
}

static void add_counter_cells(struct grid *grid, const struct tasks *tasks,
                              const struct task *task) {
    /* Waiting this much of the time for a CPU is worth a look. */
    bool starved = task_percent(tasks, task, ORDER_RUNNABLE) >= 10;
    grid_add(grid, STYLE_BOLD, "%.1f", task_percent(tasks, task, ORDER_CPU));
    grid_add(grid, STYLE_PLAIN, "%.1f", task_percent(tasks, task, ORDER_USER));
    grid_add(grid, STYLE_PLAIN, "%.1f", task_percent(tasks, task, ORDER_SYSTEM));
    add_time(grid, starved ? STYLE_YELLOW : STYLE_PLAIN, task->values[THREAD_RUNNABLE_US]);
    add_time(grid, STYLE_PLAIN, task->values[THREAD_BLOCKED_US]);
    add_count(grid, task_measure(task, ORDER_SWITCHES));
    add_count(grid, task->values[THREAD_MIGRATIONS]);
    add_count(grid, task_measure(task, ORDER_FAULTS));
    add_count(grid, task->values[THREAD_MAJOR_FAULTS]);
}

static void add_process(struct grid *grid, enum style style, const struct profile *profile,
                        const struct thread *thread) {
    grid_add(grid, style, "%s%s%s", thread->comm ? profile_string(profile, thread->comm) : "none",
             thread->script ? " " : "", basename(profile_string(profile, thread->script)));
}

struct grid *tasks_table(const struct tasks *tasks, const struct query *query) {
    const struct answer *answer = tasks->answer;
    struct grid *grid = table_new(tasks, query);
    VECTOR_FOREACH(task, &tasks->list) {
        uint32_t id = tasks->label == LABEL_PID ? task->thread->pid : task->thread->tid;
        if (has_ids(tasks))
            grid_add(grid, STYLE_PLAIN, id ? "%u" : "-", id);
        if (tasks->label == LABEL_PID)
            add_process(grid, STYLE_PLAIN, answer->profile, task->thread);
        else
            grid_add(grid, STYLE_PLAIN, "%s",
                     *task_name(tasks, task) ? task_name(tasks, task) : "none");
        if (tasks->label == LABEL_THREAD)
            add_process(grid, STYLE_DIM, answer->profile, task->thread);
        else
            grid_add(grid, STYLE_DIM, "%u", task->threads);
        if (answer->timed)
            add_counter_cells(grid, tasks, task);
        if (shows_selected(query))
            grid_add(grid, STYLE_BOLD, "%s",
                     answer_weight_text(answer, query, task->selected).text);
        if (task->hottest && answer_has_few_samples(answer, &task->estimate))
            grid_add(grid, function_style(task->hottest), "   ? %s", task->hottest->name);
        else if (task->hottest)
            grid_add(grid, function_style(task->hottest), "%3.0f%% %s",
                     percent_of((double)task->hottest_weight, (double)task->selected),
                     task->hottest->name);
        else
            grid_add(grid, STYLE_PLAIN, "%s", "");
    }
    return grid;
}

static void add_host(struct json_object *object, struct host host) {
    json_add_uint(object, "cpus", host.cpus);
    for (int i = 0; i < (int)LENGTH(host_time_names); i++) {
        AUTO_FREE char *key =
            xasprintf("%s_percent", i == HOST_SYSTEM_US ? "system" : host_time_names[i]);
        json_add_real(object, key, host_percent(&host, i));
    }
    json_add_uint(object, "switches", host.values[HOST_SWITCHES]);
}

static void add_task(struct json_object *object, const struct tasks *tasks,
                     const struct task *task) {
    if (has_ids(tasks)) {
        json_add_uint(object, "pid", task->thread->pid);
        json_add_string(object, "process",
                        profile_string(tasks->answer->profile, task->thread->comm));
        if (task->thread->script)
            json_add_string(object, "script",
                            profile_string(tasks->answer->profile, task->thread->script));
    }
    if (tasks->label == LABEL_THREAD)
        json_add_uint(object, "tid", task->thread->tid);
    if (tasks->label != LABEL_PID)
        json_add_string(object, label_table[tasks->label].name, task_name(tasks, task));
    json_add_uint(object, "threads", task->threads);
    if (tasks->answer->timed) {
        json_add_real(object, "cpu_percent", task_percent(tasks, task, ORDER_CPU));
        json_add_uint(object, "cpu_us", task_measure(task, ORDER_CPU));
        for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
            json_add_uint(object, thread_counter_keys[i], task->values[i]);
    }
    json_add_uint(object, "selected", task->selected);
    json_add_string(object, "hottest", task->hottest ? task->hottest->name : NULL);
    json_add_real(object, "hottest_percent",
                  percent_of((double)task->hottest_weight, (double)task->selected));
    json_add_bool(object, "few_samples", answer_has_few_samples(tasks->answer, &task->estimate));
}

struct json_object *tasks_json(const struct tasks *tasks, const struct query *query) {
    struct json_object *root = answer_json(tasks->answer, query);
    if (tasks->answer->recorded_ns)
        add_host(json_add_object(root, "host"), host_of(tasks->answer));
    else
        json_add(root, "host", NULL);
    struct json_object *rows = json_add_array(root, "rows");
    VECTOR_FOREACH(task, &tasks->list)
        add_task(json_add_object(rows, NULL), tasks, task);
    return root;
}
