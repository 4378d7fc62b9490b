#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/waits/waits.h"

static uint64_t limit = WHY_LIMIT_AUTOMATIC;

static const struct option_spec options[] = {
    {"limit", 'n', "N", option_number, &limit, "explain this many waits (default: 5); 0 for all"},
    {0},
};

/* The range of the same length just before, if the source has any of it. A moment is not compared:
 * what differs from one to the next is chance. */
static int load_before(const struct answer *answer, struct answer **ret) {
    struct span covered = answer->covered;
    bool is_moment = answer->query.range.at && span_length_ns(answer->asked) < NS_PER_S;
    if (is_moment || !covered.end_ns || answer->dataset->held.start_ns >= covered.start_ns)
        return 0;
    struct range range = {.until_ns = covered.start_ns, .last_ns = span_length_ns(covered)};
    struct query before = QUERY_WITH(&answer->query, .range = &range);
    return answer_load(&before,
                       DETAIL_SERVICES | DETAIL_STACKS | DETAIL_TARGETS | DETAIL_WAIT_COUNTS, ret);
}

static int why_run(const struct query *asked) {
    if (query_require_waits(asked) < 0)
        return ERROR_USAGE;
    struct query query = QUERY_WITH(asked, .parts = PARTS_WALL);
    AUTO(answer) *answer = NULL;
    AUTO(answer) *before = NULL;
    int error = answer_load(
        &query, WHY_DETAIL | DETAIL_WAIT_COUNTS | DETAIL_WITH_STALLS | DETAIL_WITH_EVENTS, &answer);
    if (error < 0 || (error = load_before(answer, &before)) < 0)
        return error;

    AUTO(why) *why = why_new(answer, before, limit);
    if (query.json)
        why_print_json(why, answer);
    else
        why_print(why, answer);
    answer_describe(answer);
    return 0;
}

const struct command why_command = {
    .name = "why",
    .summary = "Explain the waits: for what, on whom, and what that thread was doing",
    .details = "Deadlocks come first, then the worst stall, then the waits that matter, each\n"
               "followed to its cause. With --at, it explains every stall of that moment.\n"
               "Idle waits are folded unless they have grown against the range before;\n"
               "--reason, --target, --thread, --tid or --match shows them all.\n\n"
               "  lookback why --at 03:41:25.3\n"
               "  lookback why -u postgresql --since 14:00 --until 14:05\n"
               "  lookback why -p 1234 --reason poll\n",
    .shared = OPTIONS_SOURCE | OPTIONS_RANGE | OPTIONS_THREADS | OPTIONS_STACKS | OPTIONS_JSON,
    .options = options,
    .run = why_run,
};
