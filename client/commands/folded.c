#include "client/answer.h"
#include "client/command.h"

static int folded_run(const struct query *query, const char *operand) {
    (void)query, (void)operand;
    return -ENOSYS;
}

const struct command folded_command = {
    .name = "folded",
    .summary = "Print folded stacks",
    .shared = OPTIONS_VIEW,
    .run = folded_run,
};
