#include "profile/folded.h"
#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"

static const char *const unit_words[] = {
    [COUNT_US] = "us", [COUNT_MS] = "ms", [COUNT_SAMPLES] = "samples", NULL};

static struct choice unit = {unit_words, COUNT_US};
static bool wakers;

static const struct option_spec options[] = {
    {"count", 0, "UNIT", option_choice, &unit, "us (default), ms or samples"},
    {"wakers", 0, NULL, option_flag, &wakers, "after each wait, the stack that ended it"},
    {0},
};

static int folded_run(const struct query *asked) {
    bool of_waits = wakers && !asked->kind_given && !asked->any_kind;
    struct query query = QUERY_WITH(asked, .parts = of_waits ? 1U << KIND_OFFCPU : 0);
    const char *counted = kind_of_parts(query.parts)->unit;
    if (unit.index == COUNT_MS && counted)
        return log_refusal(ERROR_USAGE, "--count ms: %s are counted, not timed", counted);

    AUTO(answer) *answer = NULL;
    unsigned detail =
        (wakers ? DETAIL_WAKERS : 0) | (unit.index == COUNT_SAMPLES ? DETAIL_WAIT_COUNTS : 0);
    int error = answer_load(&query, DETAIL_STACKS | detail, &answer);
    if (error < 0)
        return error;
    struct fold_options fold = {.by = query.by, .wakers = wakers, .unit = unit.index};
    error = folded_print(answer->profile, &fold, stdout);
    if (error < 0)
        return log_errno(error, "cannot write the output");
    answer_describe(answer);
    return 0;
}

const struct command folded_command = {
    .name = "folded",
    .summary = "Print folded stacks, for flamegraph.pl and scripts",
    .details = "Each line is a process's name, its frames from root to leaf, and microseconds.\n\n"
               "  lookback folded --last 15m --comm postgres\n"
               "  lookback folded --kind offcpu --no-idle --wakers\n",
    .shared = OPTIONS_VIEW,
    .options = options,
    .run = folded_run,
};
