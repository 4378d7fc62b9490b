#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/waits/waits.h"

#define LINES_ON_A_SCREEN 20
#define LIMIT_UNSET UINT64_MAX

static int64_t min_ns = STALL_DEFAULT_MIN_NS;
static uint64_t limit = LIMIT_UNSET;

static const struct option_spec options[] = {
    {"min", 0, "DURATION", option_duration, &min_ns,
     "only stalls this long, from 50ms (default: 100ms)"},
    {"limit", 'n', "N", option_number, &limit,
     "only the N longest (default: 20, or all in JSON); 0 for all"},
    {0},
};

static int stalls_run(const struct query *asked) {
    if (query_require_waits(asked) < 0)
        return ERROR_USAGE;
    struct query query = QUERY_WITH(asked, .parts = PARTS_WALL);
    AUTO(answer) *answer = NULL;
    int error = answer_open(&query, DETAIL_WITH_STALLS, &answer);
    if (error < 0)
        return error;

    CLEANUP(arena_clear) struct arena arena = {0};
    size_t most = limit != LIMIT_UNSET ? limit : query.json ? 0 : LINES_ON_A_SCREEN;
    struct stalls stalls =
        stalls_find(answer, (struct stall_request){.min_ns = min_ns, .limit = most}, &arena);
    /* Only now are the files known that cannot be read. */
    answer_outline(answer);
    VECTOR_FOREACH(stall, &stalls.list)
        answer->total += span_length_ns(stall->span) / NS_PER_US;
    if (query.json)
        stalls_print_json(&stalls, answer);
    else
        stalls_print(&stalls);
    describe_stalls(answer, stalls.list.count, stalls.left_out, min_ns);
    return 0;
}

const struct command stalls_command = {
    .name = "stalls",
    .summary = "List single stalls: when, how long, who, in what, and the cause",
    .details = "A stall is a wait, or a run of an event loop, that was long for its thread.\n"
               "Threads that stalled together for one cause are one line, and\n"
               "\"lookback why --at START\" explains it in full.\n\n"
               "  lookback stalls --last 12h\n"
               "  lookback stalls -u redis --since 03:40 --until 03:45 --min 50ms\n",
    .shared = OPTIONS_SOURCE | OPTIONS_RANGE | OPTIONS_THREADS | OPTIONS_STACKS | OPTIONS_JSON,
    .options = options,
    .run = stalls_run,
};
