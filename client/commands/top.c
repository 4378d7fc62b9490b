#include <string.h>

#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/live/live.h"
#include "client/render/time_text.h"
#include "client/render/top.h"

static struct choice sort = {top_order_names, -1};
static uint64_t limit = LIMIT_UNSET;
static int64_t delay_ns = 2 * NS_PER_S;
static bool once;

static const struct option_spec options[] = {
    {"sort", 0, "COLUMN", option_choice, &sort,
     "cpu, user, system, runnable, blocked, switches, migrations, faults, rss, growth or selected"},
    {"limit", 'n', "N", option_number, &limit,
     "print this many rows, once (default: 30); 0 for all"},
    {"once", 0, NULL, option_flag, &once, "print once, also on a terminal"},
    {"delay", 'd', "DURATION", option_duration, &delay_ns, "between live updates (default: 2s)"},
    {0},
};

static int print_once(const struct query *asked, enum label label, enum top_order order) {
    struct query query = QUERY_WITH(asked, .more_parts = PART_COUNTERS, .cuts_samples = true);
    AUTO(answer) *answer = NULL;
    int error = answer_open(&query, DETAIL_THREADS | DETAIL_STACKS, &answer);
    if (error < 0)
        return error;
    AUTO(top) *top = top_read(answer, label, order, limit_rows(limit, &query));
    size_t count = top->rows.count;
    top->rows.count = MIN(count, limit_rows(limit, &query) ?: count);

    if (query.json) {
        AUTO_JSON *root = top_json(top);
        json_print(root);
    } else if (count) {
        AUTO_FREE char *host =
            text_fit(host_phrase(answer, terminal_width()).text, terminal_width());
        AUTO_FREE char *memory = text_fit(host_memory_phrase(answer).text, terminal_width());
        if (*host)
            printf("%s\n%s%s\n", host, memory, *memory ? "\n" : "");
        AUTO(grid) *grid = top_table(top);
        grid_print(grid);
        if (limit == LIMIT_UNSET)
            describe_limit(top->rows.count, count, "rows");
    }
    answer_describe(answer);
    if (answer_cuts_samples(answer))
        log_info("the counters are of those whole windows; what comes from samples is of %s",
                 span_text(answer->coverage.of_samples).text);
    return 0;
}

static int top_run(const struct query *query) {
    enum label label = query->by.count ? query->by.labels[0] : LABEL_PID;
    if (query->by.count > 1 || label >= THREAD_LABEL_COUNT)
        return log_refusal(ERROR_USAGE,
                           "top groups by one of %s; report --by takes the other labels",
                           grouping_names("", THREAD_LABEL_COUNT, " and ").text);
    enum top_order order = sort.index < 0 ? top_order_for(query) : (enum top_order)sort.index;

    bool live = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
                strcmp(getenv("TERM") ?: "dumb", "dumb") != 0 && !once && !query->json &&
                limit == LIMIT_UNSET && !query->source.inputs.count;
    int error = live ? live_run(query, label, order, delay_ns) : -ENOTTY;
    return error == -ENOTTY ? print_once(query, label, order) : error;
}

const struct command top_command = {
    .name = "top",
    .summary = "Show processes and threads: running, runnable and blocked; live on a terminal",
    .details = "The numbers are the scheduler's own counts, and include threads that have exited.\n"
               "Brief processes count in the row of their nearest lasting ancestor.\n"
               "Live, it shows the last 30s; Enter opens a row, and ? lists the keys.\n\n"
               "  lookback top\n"
               "  lookback top --last 6h --sort growth\n"
               "  lookback top --since 14:00 --until 14:05 --by thread --sort runnable --once\n",
    .shared = OPTIONS_VIEW | OPTIONS_JSON,
    .options = options,
    .run = top_run,
};
