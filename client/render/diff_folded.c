/* A merge join: both sides' folded text is sorted, so one pass over each is enough. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "client/render/diff.h"
#include "profile/folded.h"

struct line {
    struct text stack; /* empty at the end */
    uint64_t count;
};

static struct line take_line(struct text *lines) {
    struct text line = text_take_until(lines, '\n');
    uint64_t count = text_number(text_take_last_word(&line));
    text_strip_end(&line, " ");
    return (struct line){line, count};
}

struct join {
    struct text rest; /* of the earlier side */
    struct line next;
    double scale;
};

static void print_line(const struct join *join, struct text stack, uint64_t before,
                       uint64_t after) {
    fwrite(stack.at, 1, stack.length, stdout);
    printf(" %.0f %" PRIu64 "\n", round((double)before * join->scale), after);
}

/* Print the earlier side's stacks that come before `line`, or all for NULL, and then that one. */
static void join_line(struct join *join, const struct line *line) {
    uint64_t before = 0;
    for (; join->next.stack.length; join->next = take_line(&join->rest)) {
        struct text next = join->next.stack;
        int order = !line ? -1
                          : memcmp(next.at, line->stack.at, MIN(next.length, line->stack.length))
                                ?: COMPARE(next.length, line->stack.length);
        if (order > 0)
            break;
        if (order == 0)
            before = join->next.count;
        else
            print_line(join, next, join->next.count, 0);
    }
    if (line)
        print_line(join, line->stack, before, line->count);
}

static int keep_lines(void *buffer, const void *bytes, size_t size) {
    buffer_append(buffer, bytes, size);
    return 0;
}

static int join_lines(void *join, const void *bytes, size_t size) {
    struct text lines = {bytes, size};
    for (struct line line; (line = take_line(&lines)).stack.length;)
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

    struct join join = {{(char *)text.bytes, text.size},
                        .scale = after->exposure / before->exposure};
    join.next = take_line(&join.rest);
    error = folded_write(after->answer->profile, &options, join_lines, &join);
    join_line(&join, NULL);
    return error;
}
