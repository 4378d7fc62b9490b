#include "client/render/live/live.h"

#include <limits.h>
#include <string.h>
#include <wctype.h>

#include "client/render/live/pane.h"
#include "client/render/live/screen.h"
#include "client/render/time_text.h"

#define DEFAULT_LENGTH_NS (30 * NS_PER_S)
/* Updates keep to multiples of the delay on the wall clock, as windows do. They come this much
 * later, so that one for a window's end finds it stored and costs the daemon no snapshot. */
#define UPDATE_LAG_NS (250 * NS_PER_MS)
#define DEPTH_MAX 32
#define LINES_ABOVE 4 /* the title, two on the host, and the table's own titles */
#define LINES_BELOW 1

struct live {
    struct pane_settings settings;
    struct scope path[DEPTH_MAX];
    size_t depth;
    struct pane *pane;
    size_t first_row; /* on the screen */
    int64_t delay_ns;
    int64_t due_ns; /* of the next update, on CLOCK_MONOTONIC */
    bool searching, helping, done;
    char *problem; /* of the last load */
};

static struct scope *here(struct live *live) {
    return &live->path[live->depth - 1];
}

static size_t visible_rows(void) {
    return MAX(screen_height() - LINES_ABOVE - LINES_BELOW, 1);
}

static bool follows_the_clock(const struct live *live) {
    return !live->settings.query.range.until_ns && !live->settings.query.source.dirs.count;
}

static const struct scope *target(struct live *live) {
    const struct pane *pane = live->pane;
    bool leads_on = here(live)->chosen_row < pane->targets.count &&
                    pane->targets.items[here(live)->chosen_row].title;
    return leads_on ? &pane->targets.items[here(live)->chosen_row] : NULL;
}

/* About one delay from now. */
static void schedule_update(struct live *live) {
    int64_t delay_ns = live->delay_ns, lag_ns = MIN(UPDATE_LAG_NS, delay_ns / 2);
    int64_t phase_ns = (clock_ns(CLOCK_REALTIME) - lag_ns + delay_ns / 2) % delay_ns;
    live->due_ns = clock_ns(CLOCK_MONOTONIC) + delay_ns + delay_ns / 2 - phase_ns;
}

/* If it fails, the last pane stays, with the message, which would garble the screen on stderr. */
static bool load(struct live *live) {
    free(MOVE(live->problem));
    size_t size = 0;
    FILE *real_stderr = stderr;
    stderr = open_memstream(&live->problem, &size);
    struct pane *pane = NULL;
    int error = pane_load(&live->settings, live->path, live->depth, &pane);
    fclose(stderr);
    stderr = real_stderr;
    live->problem[strcspn(live->problem, "\n")] = '\0';
    schedule_update(live);
    if (error < 0)
        return false;
    pane_free(live->pane);
    live->pane = pane;
    return true;
}

/* Load again, and keep the row that the user chose highlighted, wherever it now is. */
static void reload(struct live *live) {
    AUTO_FREE char *chosen =
        here(live)->chosen_row && target(live) ? xstrdup(target(live)->title) : NULL;
    load(live);
    for (size_t i = 0; chosen && here(live)->level != LEVEL_CALLS && i < live->pane->targets.count;
         i++)
        if (strcmp(live->pane->targets.items[i].title ?: "", chosen) == 0) {
            here(live)->chosen_row = i;
            break;
        }
}

static void update(struct live *live) {
    int64_t now_ns = clock_ns(CLOCK_REALTIME), late_ns = now_ns % live->delay_ns;
    live->settings.query.range.until_ns = late_ns < 2 * UPDATE_LAG_NS ? now_ns - late_ns : now_ns;
    reload(live);
    live->settings.query.range.until_ns = 0;
}

static void arrange(struct live *live) {
    pane_arrange(live->pane, &live->settings, here(live));
    here(live)->chosen_row = 0;
}

static void enter(struct live *live, struct scope scope) {
    if (live->depth == DEPTH_MAX)
        return;
    scope.title = xstrdup(scope.title);
    scope.value = scope.value ? xstrdup(scope.value) : NULL;
    live->path[live->depth++] = scope;
    *live->settings.search = '\0';
    if (!load(live))
        scope_clear(&live->path[--live->depth]);
}

static void open_row(struct live *live) {
    if (target(live))
        enter(live, *target(live));
}

static void open_functions(struct live *live) {
    if (here(live)->level == LEVEL_PROCESSES)
        enter(live, (struct scope){LEVEL_FUNCTIONS, .title = "functions"});
}

static void go_back(struct live *live) {
    if (*live->settings.search) {
        *live->settings.search = '\0';
        arrange(live);
    } else if (live->depth > 1) {
        live->depth--;
        if (load(live))
            scope_clear(&live->path[live->depth]);
        else
            live->depth++;
    }
}

static void move_rows(struct live *live, int rows) {
    here(live)->chosen_row = MAX((int64_t)here(live)->chosen_row + rows, 0);
}

static void move_pages(struct live *live, int pages) {
    move_rows(live, pages * (int)visible_rows());
}

static void next_kind(struct live *live) {
    struct query *query = &live->settings.query;
    size_t row = kind_of_parts(query->parts) - kinds;
    do
        row = (row + 1) % KIND_ROWS;
    while (!(kinds[row].parts & query_source_parts(query)));
    query->parts = kinds[row].parts;
    live->settings.order = top_order_for(query);
    reload(live);
}

static void toggle_idle(struct live *live) {
    live->settings.query.filters.no_idle ^= true;
    live->settings.order = top_order_for(&live->settings.query);
    reload(live);
}

static void next_order(struct live *live) {
    struct pane_settings *settings = &live->settings;
    if (here(live)->level == LEVEL_PROCESSES)
        settings->order = (settings->order + 1) % ORDER_COUNT;
    else if (here(live)->level == LEVEL_FUNCTIONS)
        settings->by_total = !settings->by_total;
    else
        settings->direction = settings->direction == CALLERS ? CALLEES : CALLERS;
    arrange(live);
}

/* By one length, and no further than the source reaches. 0 goes to the present. */
static void step_in_time(struct live *live, int steps) {
    struct range *range = &live->settings.query.range;
    const struct answer *answer = live->pane->answer;
    struct span held = answer->dataset->held;
    int64_t end_ns = answer->asked.end_ns + steps * range->last_ns;
    if (steps < 0 && end_ns <= held.start_ns)
        return;
    range->until_ns = steps == 0 || end_ns >= held.end_ns ? 0 : end_ns;
    reload(live);
}

static void change_length(struct live *live, int longer) {
    static const int seconds[] = {2, 5, 10, 30, 60, 300, 900, 3600, 6 * 3600, 24 * 3600};
    struct range *range = &live->settings.query.range;
    for (size_t i = 0; i < LENGTH(seconds); i++) {
        int64_t length_ns = seconds[longer ? i : LENGTH(seconds) - 1 - i] * NS_PER_S;
        if (longer ? length_ns > range->last_ns : length_ns < range->last_ns) {
            range->last_ns = length_ns;
            reload(live);
            return;
        }
    }
}

static void start_search(struct live *live) {
    live->searching = true;
    *live->settings.search = '\0';
    arrange(live);
}

static void show_help(struct live *live) {
    live->helping = true;
}

static void quit(struct live *live) {
    live->done = true;
}

static const struct binding {
    int keys[3];
    int amount;
    const char *help;
    /* One of the two: an action, or an action that takes `amount`. */
    void (*act)(struct live *live);
    void (*adjust)(struct live *live, int amount);
} bindings[] = {
    {{PRESS_UP},
     -1,
     "Up Down     choose a row; also PgUp, PgDn, Home and End",
     .adjust = move_rows},
    {{PRESS_DOWN}, 1, .adjust = move_rows},
    {{PRESS_PAGE_UP}, -1, .adjust = move_pages},
    {{PRESS_PAGE_DOWN, ' '}, 1, .adjust = move_pages},
    {{PRESS_FIRST}, -INT_MAX, .adjust = move_rows},
    {{PRESS_LAST}, INT_MAX, .adjust = move_rows},
    {{PRESS_OPEN, PRESS_RIGHT},
     .help = "Enter Right open it: process, threads, functions, callers",
     .act = open_row},
    {{PRESS_ESCAPE, PRESS_LEFT, PRESS_ERASE}, .help = "Esc Left    go back", .act = go_back},
    {{'f'}, .help = "f           the functions of all these rows together", .act = open_functions},
    {{'k'},
     .help = "k           the next kind: cpu, offcpu, wall, faults, goroutines",
     .act = next_kind},
    {{'i'}, .help = "i           hide or show waits that are usually idle", .act = toggle_idle},
    {{'s'}, .help = "s           the next order; in a tree, callers or callees", .act = next_order},
    {{'/'}, .help = "/           only rows with some text", .act = start_search},
    {{'[', '<'}, -1, "[ ]         step back and forward in time", .adjust = step_in_time},
    {{']', '>'}, 1, .adjust = step_in_time},
    {{'n'}, 0, "n           now", .adjust = step_in_time},
    {{'+', '='}, true, "+ -         a longer or a shorter range", .adjust = change_length},
    {{'-'}, false, .adjust = change_length},
    {{'?', 'h'}, .act = show_help},
    {{'q', PRESS_CLOSED}, .help = "q           quit", .act = quit},
};

static void edit_search(struct live *live, int key) {
    char *search = live->settings.search;
    size_t length = strlen(search);
    if (key == PRESS_ESCAPE) {
        length = 0;
    } else if (key == PRESS_ERASE) {
        while (length > 0 && (search[--length] & 0xc0) == 0x80)
            continue;
    } else if (key >= PRESS_NONE) {
        live->searching = false;
        return;
    } else if (iswprint(key) && length + MB_LEN_MAX < sizeof(live->settings.search)) {
        length += wcrtomb(search + length, key, NULL);
    }
    search[length] = '\0';
    live->searching = key != PRESS_ESCAPE;
    arrange(live);
}

static void handle_key(struct live *live, int key) {
    if (key == PRESS_NONE || key == PRESS_RESIZED || key == '\0')
        return;
    if (live->helping && key != PRESS_CLOSED)
        live->helping = false;
    else if (live->searching && key != PRESS_CLOSED)
        edit_search(live, key);
    else
        for (const struct binding *each = bindings; each < bindings + LENGTH(bindings); each++)
            if (key == each->keys[0] || key == each->keys[1] || key == each->keys[2])
                each->act ? each->act(live) : each->adjust(live, each->amount);
}

static void draw_title(struct live *live) {
    const struct query *query = &live->settings.query;
    const struct answer *answer = live->pane->answer;
    AUTO_FREE char *kind =
        xasprintf("%s%s  ", query_kind_name(query), query->filters.no_idle ? ", no idle" : "");
    AUTO_FREE char *range = xasprintf(
        "%s (%s%s)  ", span_text(answer->recorded_ns ? answer->covered : answer->asked).text,
        follows_the_clock(live) ? "live, " : "", duration_text(query->range.last_ns).text);
    screen_move(0);
    screen_put(STYLE_BOLD, kind);
    screen_put(follows_the_clock(live) ? STYLE_GREEN : STYLE_YELLOW, range);
    if (answer_cuts_samples(answer) && !follows_the_clock(live)) {
        screen_put(STYLE_DIM, "samples of ");
        screen_put(STYLE_DIM, span_text(answer->coverage.of_samples).text);
        screen_put(STYLE_PLAIN, "  ");
    }
    if (answer->coverage.gaps.count)
        screen_put(STYLE_RED, "with gaps  ");
    for (size_t i = 1; i < live->depth; i++) {
        screen_put(STYLE_DIM, "> ");
        screen_put(STYLE_CYAN, live->path[i].title);
        screen_put(STYLE_PLAIN, " ");
    }
    screen_move(1);
    struct phrase host = host_phrase(answer, screen_width());
    screen_put(STYLE_PLAIN, answer->recorded_ns ? host.text : "Nothing was recorded then.");
    screen_move(2);
    screen_put(STYLE_PLAIN, host_memory_phrase(answer).text);
}

static void draw_table(struct live *live) {
    const struct grid *grid = live->pane->grid;
    size_t rows = grid_rows(grid), visible = visible_rows();
    size_t chosen = here(live)->chosen_row = MIN(here(live)->chosen_row, rows - (rows > 0));
    live->first_row = MIN(MAX(live->first_row + visible, chosen + 1) - visible, chosen);

    AUTO_FREE int *widths = grid_layout(grid, screen_width());
    screen_move(LINES_ABOVE - 1);
    grid_draw_row(grid, widths, -1, screen_put);
    for (size_t row = live->first_row; row < MIN(rows, live->first_row + visible); row++) {
        int line = LINES_ABOVE + (int)(row - live->first_row);
        screen_move(line);
        grid_draw_row(grid, widths, (ssize_t)row, screen_put);
        if (row == chosen)
            screen_highlight(line);
    }
}

static void draw_help(void) {
    int line = LINES_ABOVE;
    for (size_t i = 0; i < LENGTH(bindings); i++)
        if (bindings[i].help) {
            screen_move(line++);
            screen_put(STYLE_PLAIN, bindings[i].help);
        }
}

static void draw_footer(struct live *live) {
    const struct pane_settings *settings = &live->settings;
    const char *order = here(live)->level == LEVEL_PROCESSES ? top_order_names[settings->order]
                        : here(live)->level == LEVEL_FUNCTIONS
                            ? settings->by_total ? "total" : "self"
                        : settings->direction == CALLERS ? "callers"
                                                         : "callees";
    const char *const hints[][2] = {
        {"Enter", "open"}, {"Esc", "back"}, {"k", "kind"}, {"s", order},
        {"/", "search"},   {"[ ]", "time"}, {"?", "help"}, {"q", "quit"},
    };
    screen_move(screen_height() - 1);
    if (live->searching || *settings->search) {
        screen_put(STYLE_YELLOW, "/");
        screen_put(STYLE_YELLOW, settings->search);
        screen_put(STYLE_PLAIN, live->searching ? "_" : "  ");
    }
    if (live->problem && *live->problem)
        screen_put(STYLE_RED, live->problem);
    for (size_t i = 0; !live->searching && i < LENGTH(hints); i++) {
        AUTO_FREE char *words = xasprintf(" %s  ", hints[i][1]);
        screen_put(STYLE_BOLD, hints[i][0]);
        screen_put(STYLE_DIM, words);
    }
}

static void draw_and_wait(struct live *live) {
    screen_clear();
    draw_title(live);
    if (live->helping)
        draw_help();
    else
        draw_table(live);
    draw_footer(live);
    screen_show();

    int64_t wait_ns = live->due_ns - clock_ns(CLOCK_MONOTONIC);
    if (!follows_the_clock(live))
        handle_key(live, screen_key(-1));
    else if (wait_ns > 0)
        handle_key(live, screen_key((int)MIN(wait_ns / NS_PER_MS + 1, INT_MAX)));
    else
        update(live);
}

int live_run(const struct query *query, enum label label, enum top_order order, int64_t delay_ns) {
    struct live live = {
        .settings = {.query = *query, .order = order},
        .path = {{LEVEL_PROCESSES, label}},
        .depth = 1,
        .delay_ns = delay_ns,
    };
    struct range *range = &live.settings.query.range;
    if (!range->given)
        range->last_ns = DEFAULT_LENGTH_NS;
    int error = pane_load(&live.settings, live.path, live.depth, &live.pane);
    if (error < 0)
        return error;
    assert(live.pane);
    /* From here on the range is a length and an end, which the keys can change apart. */
    range->last_ns =
        MAX(live.pane->answer->asked.end_ns - live.pane->answer->asked.start_ns, NS_PER_S);
    range->since_ns = 0;
    schedule_update(&live);

    if (screen_open()) {
        while (!live.done)
            draw_and_wait(&live);
        screen_close();
    } else {
        error = -ENOTTY;
    }
    while (live.depth)
        scope_clear(&live.path[--live.depth]);
    pane_free(live.pane);
    free(live.problem);
    return error;
}
