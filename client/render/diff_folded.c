/* A merge join: both sides' folded text is sorted, so one pass over each is enough. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "client/render/diff.h"
#include "profile/folded.h"

struct line {
    const char *stack; /* NULL at the end */
    size_t length;
    uint64_t count;
};

static struct line take_line(const char **at, const char *end) {
    if (*at == end)
        return (struct line){0};
    const char *stack = *at, *newline = memchr(stack, '\n', end - stack);
    const char *space = memrchr(stack, ' ', newline - stack);
    *at = newline + 1;
    return (struct line){stack, space - stack, strtoull(space, NULL, 10)};
}

struct join {
    const char *at, *end; /* what is left of the earlier side */
    struct line next;
    double scale;
};

static void print_line(const struct join *join, const struct line *line, uint64_t before,
                       uint64_t after) {
    fwrite(line->stack, 1, line->length, stdout);
    printf(" %.0f %" PRIu64 "\n", round((double)before * join->scale), after);
}

/* Print the earlier side's stacks that come before `line`, or all for NULL, and then that one. */
static void join_line(struct join *join, const struct line *line) {
    uint64_t before = 0;
    for (; join->next.stack; join->next = take_line(&join->at, join->end)) {
        int order = !line ? -1
                          : memcmp(join->next.stack, line->stack, MIN(join->next.length, line->length))
                                ?: COMPARE(join->next.length, line->length);
        if (order > 0)
            break;
        if (order == 0)
            before = join->next.count;
        else
            print_line(join, &join->next, join->next.count, 0);
    }
    if (line)
        print_line(join, line, before, line->count);
}

static int keep_lines(void *buffer, const void *bytes, size_t size) {
    buffer_append(buffer, bytes, size);
    return 0;
}

static int join_lines(void *join, const void *bytes, size_t size) {
    const char *at = bytes, *end = at + size;
    for (struct line line; (line = take_line(&at, end)).stack;)
        join_line(join, &line);
    return 0;
}

int comparison_print_folded(const struct comparison *comparison) {
    const struct side *before = &comparison->sides[BEFORE], *after = &comparison->sides[AFTER];
    struct fold_options options = {.by = after->answer->query.by};
    AUTO_BUFFER text = {0};
    buffer_extend(&text, 0);
    int error = folded_write(before->answer->profile, &options, keep_lines, &text);
    if (error < 0)
        return error;

    struct join join = {.at = (char *)text.bytes, .scale = after->exposure / before->exposure};
    join.end = join.at + text.size;
    join.next = take_line(&join.at, join.end);
    error = folded_write(after->answer->profile, &options, join_lines, &join);
    join_line(&join, NULL);
    return error;
}
