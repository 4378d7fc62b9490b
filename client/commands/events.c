#include "client/render/events.h"
#include "client/commands/command.h"
#include "client/render/answer.h"
#include "client/render/describe.h"

#define LINES_ON_A_SCREEN 40
#define LIMIT_UNSET UINT64_MAX

static uint64_t limit = LIMIT_UNSET;

static const struct option_spec options[] = {
    {"limit", 'n', "N", option_number, &limit,
     "only the N that matter most (default: 40, or all in JSON); 0 for all"},
    {0},
};

static int events_run(const struct query *query) {
    AUTO(answer) *answer = NULL;
    int error = answer_open(query, DETAIL_WITH_EVENTS, &answer);
    if (error < 0)
        return error;

    CLEANUP(arena_clear) struct arena arena = {0};
    size_t most = limit != LIMIT_UNSET ? limit : query->json ? 0 : LINES_ON_A_SCREEN;
    struct events events = events_find(answer, most, &arena);
    /* Only now are the files known that cannot be read. */
    answer_outline(answer);
    if (query->json) {
        AUTO_JSON *root = json_object_new_object();
        json_add_coverage(root, answer);
        json_add_events(root, &events);
        json_print(root);
    } else {
        events_print(&events);
    }
    describe_events(answer, events.list.count, events.left_out);
    return 0;
}

const struct command events_command = {
    .name = "events",
    .summary = "List what happened to processes: starts, exits, kills and their senders",
    .details = "It has the processes that lived for a second or ended badly. Brief ones that\n"
               "come in numbers are one line, under their nearest lasting ancestor.\n\n"
               "  lookback events --last 1h\n"
               "  lookback events -u redis --since 03:40 --until 03:45\n",
    .shared = OPTIONS_SOURCE | OPTIONS_RANGE | OPTIONS_THREADS | OPTIONS_JSON,
    .options = options,
    .run = events_run,
};
