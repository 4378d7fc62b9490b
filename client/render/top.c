#include "client/render/top.h"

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
    return percent_of_real((double)host->values[counter], all);
}

/* Of one CPU. */
static double row_percent(const struct top *top, const struct top_row *row, enum top_order order) {
    return percent_of_real((double)top_row_measure(row, order),
                           (double)top->answer->recorded_ns / NS_PER_US);
}

static struct phrase host_line(const struct answer *answer, bool brief) {
    static const char *const as_in_top[HOST_SWITCHES] = {
        [HOST_USER_US] = "us",   [HOST_SYSTEM_US] = "sy", [HOST_IDLE_US] = "id",
        [HOST_IOWAIT_US] = "wa", [HOST_IRQ_US] = "hi",    [HOST_SOFTIRQ_US] = "si",
        [HOST_STEAL_US] = "st",
    };
    struct host host = host_of(answer);
    struct phrase out = {0};
    phrase_add(&out, "%u CPUs:", host.cpus);
    for (int i = 0; i < (int)LENGTH(host_time_names); i++)
        phrase_add(&out, "%s %.1f%s %s", i ? "," : "", host_percent(&host, i), i ? "" : "%",
                   (brief ? as_in_top : host_time_names)[i]);
    double seconds = (double)answer->recorded_ns / NS_PER_S;
    phrase_add(&out, "; %s %s/s", count_text((double)host.values[HOST_SWITCHES] / seconds).text,
               brief ? "cs" : "switches");
    return out;
}

struct phrase host_phrase(const struct answer *answer, int width) {
    if (!answer->recorded_ns)
        return (struct phrase){0};
    struct phrase whole = host_line(answer, false);
    return text_width(whole.text) <= width ? whole : host_line(answer, true);
}

static bool has_ids(const struct top *top) {
    return top->label == LABEL_PID || top->label == LABEL_THREAD;
}

static bool shows_selected(const struct top *top) {
    return top_order_for(&top->answer->query) == ORDER_SELECTED;
}

static struct grid *table_new(const struct top *top) {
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
    bool threads = top->label == LABEL_THREAD;
    struct grid *grid = grid_new(NULL, 0);
    if (has_ids(top))
        GRID_ADD_COLUMN(grid, threads ? "TID" : "PID", .right = true);
    GRID_ADD_COLUMN(grid, top->label == LABEL_PID ? "PROCESS" : label_title(top->label),
                    .min_width = has_ids(top) ? 12 : 20);
    VECTOR_PUSH(&grid->columns, threads ? (struct column){"PROCESS", .min_width = 10, .drop = 5}
                                        : (struct column){"THR", .right = true, .drop = 5});
    for (size_t i = 0; top->answer->timed && i < LENGTH(counter_columns); i++)
        VECTOR_PUSH(&grid->columns, counter_columns[i]);
    if (shows_selected(top))
        GRID_ADD_COLUMN(grid, "SELECTED", .right = true);
    GRID_ADD_COLUMN(grid, "HOTTEST", .min_width = 24);
    return grid;
}

static void add_count(struct grid *grid, uint64_t count) {
    grid_add(grid, count ? STYLE_PLAIN : STYLE_DIM, "%s", count_text((double)count).text);
}

static void add_time(struct grid *grid, enum style style, uint64_t us) {
    grid_add(grid, us ? style : STYLE_DIM, "%s", us ? microseconds_text(us).text : "0");
}

static void add_counter_cells(struct grid *grid, const struct top *top, const struct top_row *row) {
    /* Waiting this much of the time for a CPU is worth a look. */
    bool starved = row_percent(top, row, ORDER_RUNNABLE) >= 10;
    grid_add(grid, STYLE_BOLD, "%.1f", row_percent(top, row, ORDER_CPU));
    grid_add(grid, STYLE_PLAIN, "%.1f", row_percent(top, row, ORDER_USER));
    grid_add(grid, STYLE_PLAIN, "%.1f", row_percent(top, row, ORDER_SYSTEM));
    add_time(grid, starved ? STYLE_YELLOW : STYLE_PLAIN, row->values[THREAD_RUNNABLE_US]);
    add_time(grid, STYLE_PLAIN, row->values[THREAD_BLOCKED_US]);
    add_count(grid, top_row_measure(row, ORDER_SWITCHES));
    add_count(grid, row->values[THREAD_MIGRATIONS]);
    add_count(grid, top_row_measure(row, ORDER_FAULTS));
    add_count(grid, row->values[THREAD_MAJOR_FAULTS]);
}

static void add_process(struct grid *grid, enum style style, const struct profile *profile,
                        const struct thread *thread) {
    grid_add(grid, style, "%s%s%s", thread->comm ? profile_string(profile, thread->comm) : "none",
             thread->script ? " " : "", basename(profile_string(profile, thread->script)));
}

struct grid *top_table(const struct top *top) {
    const struct answer *answer = top->answer;
    struct grid *grid = table_new(top);
    VECTOR_FOREACH(row, &top->rows) {
        uint32_t id = top->label == LABEL_PID ? row->thread->pid : row->thread->tid;
        if (has_ids(top))
            grid_add(grid, STYLE_PLAIN, id ? "%u" : "-", id);
        if (top->label == LABEL_PID)
            add_process(grid, STYLE_PLAIN, answer->profile, row->thread);
        else
            grid_add(grid, STYLE_PLAIN, "%s",
                     *top_row_name(top, row) ? top_row_name(top, row) : "none");
        if (top->label == LABEL_THREAD)
            add_process(grid, STYLE_DIM, answer->profile, row->thread);
        else
            grid_add(grid, STYLE_DIM, "%u", row->threads);
        if (answer->timed)
            add_counter_cells(grid, top, row);
        if (shows_selected(top))
            grid_add(grid, STYLE_BOLD, "%s", answer_weight_text(answer, row->selected).text);
        const struct function *hottest = &top->functions->list.items[row->hottest.function];
        if (!row->hottest.weight)
            grid_add(grid, STYLE_PLAIN, "%s", "");
        else if (answer_has_few_samples(answer, &row->estimate))
            grid_add(grid, function_style(hottest), "   ? %s", hottest->name);
        else
            grid_add(grid, function_style(hottest), "%3.0f%% %s",
                     percent_of(row->hottest.weight, row->selected), hottest->name);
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

static void add_row(struct json_object *object, const struct top *top, const struct top_row *row) {
    if (has_ids(top)) {
        json_add_uint(object, "pid", row->thread->pid);
        json_add_string(object, "process", profile_string(top->answer->profile, row->thread->comm));
        if (row->thread->script)
            json_add_string(object, "script",
                            profile_string(top->answer->profile, row->thread->script));
    }
    if (top->label == LABEL_THREAD)
        json_add_uint(object, "tid", row->thread->tid);
    if (top->label != LABEL_PID)
        json_add_string(object, label_table[top->label].name, top_row_name(top, row));
    json_add_uint(object, "threads", row->threads);
    if (top->answer->timed) {
        json_add_real(object, "cpu_percent", row_percent(top, row, ORDER_CPU));
        json_add_uint(object, "cpu_us", top_row_measure(row, ORDER_CPU));
        for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
            json_add_uint(object, thread_counter_keys[i], row->values[i]);
    }
    json_add_uint(object, "selected", row->selected);
    const char *hottest = top->functions->list.items[row->hottest.function].name;
    json_add_string(object, "hottest", row->hottest.weight ? hottest : NULL);
    json_add_real(object, "hottest_percent", percent_of(row->hottest.weight, row->selected));
    json_add_bool(object, "few_samples", answer_has_few_samples(top->answer, &row->estimate));
}

struct json_object *top_json(const struct top *top) {
    struct json_object *root = answer_json(top->answer);
    if (top->answer->recorded_ns)
        add_host(json_add_object(root, "host"), host_of(top->answer));
    else
        json_add(root, "host", NULL);
    json_add_bool(root, "counters_by_window", top->answer->timed);
    json_add_span(json_add_object(root, "samples"), top->answer->coverage.of_samples);
    struct json_object *rows = json_add_array(root, "rows");
    VECTOR_FOREACH(row, &top->rows)
        add_row(json_add_object(rows, NULL), top, row);
    return root;
}
