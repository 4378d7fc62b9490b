#include "client/render/top.h"

#include "client/render/resident.h"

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
    int64_t pressure_ns; /* for which that was measured */
    uint64_t memory_kib, available_kib, least_available_kib;
};

static const char *const pressure_keys[HOST_COUNTER_COUNT] = {
    [HOST_CPU_SOME_US] = "cpu_some_percent",       [HOST_MEMORY_SOME_US] = "memory_some_percent",
    [HOST_MEMORY_FULL_US] = "memory_full_percent", [HOST_IO_SOME_US] = "io_some_percent",
    [HOST_IO_FULL_US] = "io_full_percent",
};

static struct host host_of(const struct answer *answer) {
    struct host host = {0};
    VECTOR_FOREACH(window, &answer->profile->windows) {
        host.cpus = MAX(host.cpus, window->cpus);
        for (int i = 0; i < HOST_COUNTER_COUNT; i++)
            host.values[i] += window->host[i];
        host.pressure_ns += window->has_pressure ? window->end_ns - window->start_ns : 0;
        if (!window->memory_kib)
            continue;
        host.least_available_kib =
            MIN(host.memory_kib ? host.least_available_kib : UINT64_MAX, window->available_kib);
        host.memory_kib = window->memory_kib;
        host.available_kib = window->available_kib;
    }
    return host;
}

static double host_percent(const struct host *host, int counter) {
    double all = 0;
    for (size_t i = 0; i < LENGTH(host_time_names); i++)
        all += (double)host->values[i];
    return percent_of_real((double)host->values[counter], all);
}

static double pressure_percent(const struct host *host, int counter) {
    return MIN(
        percent_of_real((double)host->values[counter], (double)host->pressure_ns / NS_PER_US), 100);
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

struct phrase host_memory_phrase(const struct answer *answer) {
    struct host host = host_of(answer);
    struct phrase out = {0};
    if (host.memory_kib)
        phrase_add(&out, "%s of %s available", size_text(host.available_kib * KIB).text,
                   size_text(host.memory_kib * KIB).text);
    if (host.least_available_kib < host.available_kib / 2)
        phrase_add(&out, " (least %s)", size_text(host.least_available_kib * KIB).text);
    if (host.pressure_ns)
        phrase_add(&out, "%spressure: %.1f%% cpu, %.1f memory, %.1f io", *out.text ? "; " : "",
                   pressure_percent(&host, HOST_CPU_SOME_US),
                   pressure_percent(&host, HOST_MEMORY_SOME_US),
                   pressure_percent(&host, HOST_IO_SOME_US));
    return out;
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
    /* Where space is short, memory and waiting give way to each other. */
    bool by_memory = top->order == ORDER_RSS || top->order == ORDER_GROWTH;
    bool threads = top->label == LABEL_THREAD;
    struct grid *grid = grid_new(NULL, 0);
    if (has_ids(top))
        GRID_ADD_COLUMN(grid, threads ? "TID" : "PID", .right = true);
    GRID_ADD_COLUMN(grid, top->label == LABEL_PID ? "PROCESS" : label_title(top->label),
                    .min_width = has_ids(top) ? 12 : 20);
    VECTOR_PUSH(&grid->columns, threads ? (struct column){"PROCESS", .min_width = 10, .drop = 5}
                                        : (struct column){"THR", .right = true, .drop = 5});
    for (size_t i = 0; top->answer->timed && i < LENGTH(counter_columns); i++) {
        struct column column = counter_columns[i];
        column.drop += by_memory && i ? 4 : 0;
        VECTOR_PUSH(&grid->columns, column);
    }
    if (top->answer->timed) {
        GRID_ADD_COLUMN(grid, "RSS", .right = true, .drop = !by_memory);
        GRID_ADD_COLUMN(grid, "ANON", .right = true, .drop = by_memory ? 1 : 8);
        GRID_ADD_COLUMN(grid, "GROWTH", .right = true, .drop = by_memory ? 0 : 3);
    }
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
    const struct resident_sum *resident = &row->resident;
    grid_add_resident(grid, resident, resident->last.bytes);
    grid_add_resident(grid, resident, resident->last.anonymous_bytes);
    grid_add_growth(grid, resident, resident_growth(resident));
}

static void add_process(struct grid *grid, enum style style, const struct profile *profile,
                        const struct top_row *row) {
    const struct thread *thread = row->thread;
    struct phrase name = {0};
    if (row->is_of_briefs && row->briefs > 1) {
        grid_add(grid, style, "%u brief, as %s", row->briefs, thread_program(profile, thread));
        return;
    }
    phrase_add(&name, "%s", thread->comm ? thread_program(profile, thread) : "none");
    if (thread->script)
        phrase_add(&name, " %s", basename(profile_string(profile, thread->script)));
    if (row->briefs && !row->is_of_briefs)
        phrase_add(&name, " +%u", row->briefs);
    grid_add(grid, style, "%s", name.text);
}

static struct label_text row_label(const struct top *top, const struct top_row *row) {
    const struct profile *profile = top->answer->profile;
    struct sample sample = {.thread = row->thread - profile->threads.items};
    return label_text(profile, &sample, top->label);
}

struct grid *top_table(const struct top *top) {
    const struct answer *answer = top->answer;
    struct grid *grid = table_new(top);
    VECTOR_FOREACH(row, &top->rows) {
        if (has_ids(top))
            grid_add(grid, STYLE_PLAIN, top_row_id(row) ? "%u" : "-", top_row_id(row));
        if (top->label == LABEL_PID)
            add_process(grid, STYLE_PLAIN, answer->profile, row);
        else if (top->label == LABEL_THREAD)
            grid_add(grid, STYLE_PLAIN, "%s",
                     *top_row_name(top, row) ? top_row_name(top, row) : "none");
        else
            grid_add(grid, STYLE_PLAIN, "%s", row_label(top, row).text);
        if (top->label == LABEL_THREAD)
            add_process(grid, STYLE_DIM, answer->profile, row);
        else
            grid_add(grid, STYLE_DIM, "%u", row->threads ?: row->briefs);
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
    json_add_uint_if(object, "memory_bytes", host.memory_kib, host.memory_kib * KIB);
    json_add_uint_if(object, "available_bytes", host.memory_kib, host.available_kib * KIB);
    json_add_uint_if(object, "least_available_bytes", host.memory_kib,
                     host.least_available_kib * KIB);
    struct json_object *pressure =
        json_add(object, "pressure", host.pressure_ns ? json_object_new_object() : NULL);
    for (int i = HOST_CPU_SOME_US; pressure && i < HOST_COUNTER_COUNT; i++)
        json_add_real(pressure, pressure_keys[i], pressure_percent(&host, i));
}

static void add_row(struct json_object *object, const struct top *top, const struct top_row *row) {
    const struct profile *profile = top->answer->profile;
    const struct thread *thread = row->thread;
    if (has_ids(top)) {
        json_add_uint(object, "pid", thread->pid);
        json_add_string(object, "process", profile_string(profile, thread->comm));
        json_add_string(object, "program", thread_program(profile, thread));
        if (thread->script)
            json_add_string(object, "script", profile_string(profile, thread->script));
        json_add_string(object, "parent",
                        thread->ppid ? profile_string(profile, thread->parent) : NULL);
    }
    if (has_ids(top) || top->label == LABEL_PARENT)
        json_add_uint_if(object, "ppid", thread->ppid, thread->ppid);
    if (top->label == LABEL_THREAD)
        json_add_uint(object, "tid", row->thread->tid);
    if (top->label != LABEL_PID)
        json_add_label(object, top->label, top_row_name(top, row), profile, thread);
    json_add_uint(object, "threads", row->threads);
    if (top->answer->timed) {
        json_add_real(object, "cpu_percent", row_percent(top, row, ORDER_CPU));
        json_add_uint(object, "cpu_us", top_row_measure(row, ORDER_CPU));
        for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
            json_add_uint(object, thread_counter_keys[i], row->values[i]);
        json_add_resident(object, &row->resident);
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
