#include "client/render/live/live.h"

#include <limits.h>
#include <string.h>
#include <wctype.h>

#include "client/render/live/screen.h"
#include "client/render/live/view.h"
#include "client/render/time_text.h"

#define DEFAULT_LENGTH_NS (30 * NS_PER_S)
#define DEPTH_MAX 32
#define LINES_ABOVE 3 /* the title, the host, and the table's own titles */
#define LINES_BELOW 1

struct live {
    struct page_settings settings;
    struct place path[DEPTH_MAX];
    size_t cursors[DEPTH_MAX];
    size_t depth;
    struct page *page;
    size_t first_row; /* on the screen */
    int64_t delay_ns, loaded_ns;
    bool searching, helping, done;
    char *problem; /* of the last load */
};

static struct place *here(struct live *live) {
    return &live->path[live->depth - 1];
}

static size_t *cursor(struct live *live) {
    return &live->cursors[live->depth - 1];
}

static size_t visible_rows(void) {
    return MAX(screen_height() - LINES_ABOVE - LINES_BELOW, 1);
}

static bool follows_the_clock(const struct live *live) {
    return !live->settings.query.range.until_ns && !live->settings.query.source.dirs.count;
}

static const struct place *target(struct live *live) {
    const struct page *page = live->page;
    bool leads_on = *cursor(live) < page->targets.count && page->targets.items[*cursor(live)].title;
    return leads_on ? &page->targets.items[*cursor(live)] : NULL;
}

/* If it fails, the last page stays, with the message, which would garble the screen on stderr. */
static bool load(struct live *live) {
    free(MOVE(live->problem));
    size_t size = 0;
    FILE *real_stderr = stderr;
    stderr = open_memstream(&live->problem, &size);
    struct page *page = NULL;
    int error = page_load(&live->settings, live->path, live->depth, &page);
    fclose(stderr);
    stderr = real_stderr;
    live->problem[strcspn(live->problem, "\n")] = '\0';
    live->loaded_ns = clock_ns(CLOCK_MONOTONIC);
    if (error < 0)
        return false;
    page_free(live->page);
    live->page = page;
    return true;
}

/* Load again, and keep the cursor on the row that the user chose, wherever that now is. */
static void reload(struct live *live) {
    AUTO_FREE char *chosen = *cursor(live) && target(live) ? xstrdup(target(live)->title) : NULL;
    load(live);
    for (size_t i = 0; chosen && here(live)->level != LEVEL_CALLS && i < live->page->targets.count;
         i++)
        if (strcmp(live->page->targets.items[i].title ?: "", chosen) == 0) {
            *cursor(live) = i;
            break;
        }
}

static void arrange(struct live *live) {
    page_arrange(live->page, &live->settings, here(live));
    *cursor(live) = 0;
}

static void enter(struct live *live, struct place place) {
    if (live->depth == DEPTH_MAX)
        return;
    place.title = xstrdup(place.title);
    place.value = place.value ? xstrdup(place.value) : NULL;
    live->path[live->depth++] = place;
    *cursor(live) = 0;
    *live->settings.search = '\0';
    if (!load(live))
        place_clear(&live->path[--live->depth]);
}

static void open_row(struct live *live, int unused) {
    (void)unused;
    if (target(live))
        enter(live, *target(live));
}

static void open_functions(struct live *live, int unused) {
    (void)unused;
    if (here(live)->level == LEVEL_TASKS)
        enter(live, (struct place){LEVEL_FUNCTIONS, .title = "functions"});
}

static void go_back(struct live *live, int unused) {
    (void)unused;
    if (*live->settings.search) {
        *live->settings.search = '\0';
        arrange(live);
    } else if (live->depth > 1) {
        live->depth--;
        if (load(live))
            place_clear(&live->path[live->depth]);
        else
            live->depth++;
    }
}

static void move_rows(struct live *live, int rows) {
    *cursor(live) = MAX((int64_t)*cursor(live) + rows, 0);
}

static void move_pages(struct live *live, int pages) {
    move_rows(live, pages * (int)visible_rows());
}

static void next_kind(struct live *live, int unused) {
    (void)unused;
    struct query *query = &live->settings.query;
    query->parts = kinds[(kind_of_parts(query->parts) - kinds + 1) % KIND_ROWS].parts;
    live->settings.order = task_order_for(query);
    reload(live);
}

static void toggle_idle(struct live *live, int unused) {
    (void)unused;
    live->settings.query.filters.no_idle ^= true;
    live->settings.order = task_order_for(&live->settings.query);
    reload(live);
}

static void next_order(struct live *live, int unused) {
    (void)unused;
    struct page_settings *settings = &live->settings;
    if (here(live)->level == LEVEL_TASKS)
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
    const struct answer *answer = live->page->answer;
    struct span held = answer->snapshot->held;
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

static void start_search(struct live *live, int unused) {
    (void)unused;
    live->searching = true;
    *live->settings.search = '\0';
    arrange(live);
}

static void show_help(struct live *live, int unused) {
    (void)unused;
    live->helping = true;
}

static void quit(struct live *live, int unused) {
    (void)unused;
    live->done = true;
}

static const struct binding {
    int keys[3];
    int argument;
    void (*act)(struct live *live, int argument);
    const char *help;
} bindings[] = {
    {{PRESS_UP}, -1, move_rows, "Up Down     choose a row; also PgUp, PgDn, Home and End"},
    {{PRESS_DOWN}, 1, move_rows, NULL},
    {{PRESS_PAGE_UP}, -1, move_pages, NULL},
    {{PRESS_PAGE_DOWN, ' '}, 1, move_pages, NULL},
    {{PRESS_FIRST}, -INT_MAX, move_rows, NULL},
    {{PRESS_LAST}, INT_MAX, move_rows, NULL},
    {{PRESS_OPEN, PRESS_RIGHT},
     0,
     open_row,
     "Enter Right open it: process, threads, functions, callers"},
    {{PRESS_ESCAPE, PRESS_LEFT, PRESS_ERASE}, 0, go_back, "Esc Left    go back"},
    {{'f'}, 0, open_functions, "f           the functions of all these rows together"},
    {{'k'}, 0, next_kind, "k           the next kind: cpu, offcpu, wall, faults"},
    {{'i'}, 0, toggle_idle, "i           hide or show waits that are usually idle"},
    {{'s'}, 0, next_order, "s           the next order; in a tree, callers or callees"},
    {{'/'}, 0, start_search, "/           only rows with some text"},
    {{'[', '<'}, -1, step_in_time, "[ ]         step back and forward in time"},
    {{']', '>'}, 1, step_in_time, NULL},
    {{'n'}, 0, step_in_time, "n           now"},
    {{'+', '='}, true, change_length, "+ -         a longer or a shorter range"},
    {{'-'}, false, change_length, NULL},
    {{'?', 'h'}, 0, show_help, NULL},
    {{'q', PRESS_CLOSED}, 0, quit, "q           quit"},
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
                each->act(live, each->argument);
}

static void draw_title(struct live *live) {
    const struct query *query = &live->settings.query;
    const struct answer *answer = live->page->answer;
    AUTO_FREE char *kind =
        xasprintf("%s%s  ", query_kind_name(query), query->filters.no_idle ? ", no idle" : "");
    AUTO_FREE char *range = xasprintf(
        "%s (%s%s)  ", span_text(answer->recorded_ns ? answer->covered : answer->asked).text,
        follows_the_clock(live) ? "live, " : "", duration_text(query->range.last_ns).text);
    screen_move(0);
    screen_put(STYLE_BOLD, kind);
    screen_put(follows_the_clock(live) ? STYLE_GREEN : STYLE_YELLOW, range);
    if (answer->coverage.gaps.count)
        screen_put(STYLE_RED, "with gaps  ");
    for (size_t i = 1; i < live->depth; i++) {
        screen_put(STYLE_DIM, "> ");
        screen_put(STYLE_CYAN, live->path[i].title);
        screen_put(STYLE_PLAIN, " ");
    }
    screen_move(1);
    struct host_text host = answer_host_text(answer, screen_width());
    screen_put(STYLE_PLAIN, answer->recorded_ns ? host.text : "Nothing was recorded then.");
}

static void draw_table(struct live *live) {
    const struct grid *grid = live->page->grid;
    size_t rows = grid_rows(grid), visible = visible_rows();
    size_t chosen = *cursor(live) = MIN(*cursor(live), rows - (rows > 0));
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
    const struct page_settings *settings = &live->settings;
    const char *order = here(live)->level == LEVEL_TASKS ? task_order_names[settings->order]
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

static void take_turn(struct live *live) {
    screen_clear();
    draw_title(live);
    if (live->helping)
        draw_help();
    else
        draw_table(live);
    draw_footer(live);
    screen_show();

    int64_t wait_ns = live->loaded_ns + live->delay_ns - clock_ns(CLOCK_MONOTONIC);
    if (!follows_the_clock(live))
        handle_key(live, screen_key(-1));
    else if (wait_ns > 0)
        handle_key(live, screen_key((int)MIN(wait_ns / NS_PER_MS + 1, INT_MAX)));
    else
        reload(live);
}

int live_run(const struct query *query, enum label label, enum task_order order, int64_t delay_ns) {
    struct live live = {
        .settings = {.query = *query, .order = order},
        .path = {{LEVEL_TASKS, label}},
        .depth = 1,
        .delay_ns = delay_ns,
        .loaded_ns = clock_ns(CLOCK_MONOTONIC),
    };
    struct range *range = &live.settings.query.range;
    if (!range->given)
        range->last_ns = DEFAULT_LENGTH_NS;
    int error = page_load(&live.settings, live.path, live.depth, &live.page);
    if (error < 0)
        return error;
    assert(live.page);
    /* From here on the range is a length and an end, which the keys can change apart. */
    range->last_ns =
        MAX(live.page->answer->asked.end_ns - live.page->answer->asked.start_ns, NS_PER_S);
    range->since_ns = 0;

    if (screen_open()) {
        while (!live.done)
            take_turn(&live);
        screen_close();
    } else {
        error = -ENOTTY;
    }
    while (live.depth)
        place_clear(&live.path[--live.depth]);
    page_free(live.page);
    free(live.problem);
    return error;
}
