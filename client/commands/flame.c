#include "client/render/flame/flame.h"

#include <string.h>

#include "base/log.h"
#include "client/cli/output.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/time_text.h"

enum format {
    FORMAT_SVG,
    FORMAT_HTML,
};

static const char *const format_names[] = {"svg", "html", NULL};

static const char *output;
static struct choice format = {format_names, -1};
static struct flame_options options;

static const struct option_spec option_specs[] = {
    {"output", 'o', "FILE", option_string, &output, "a .svg picture, or a .html page to explore"},
    {"format", 0, "svg|html", option_choice, &format, "whatever the file is called"},
    {"title", 0, "TEXT", option_string, &options.title, "the heading"},
    {"reverse", 0, NULL, option_flag, &options.reverse, "merge stacks from their leaves"},
    {"icicle", 0, NULL, option_flag, &options.icicle, "put the root at the top"},
    {"wakers", 0, NULL, option_flag, &options.wakers, "above each wait, the stack that ended it"},
    {0},
};

/* Returns an enum format, or a logged error. */
static int format_choose(void) {
    if (output_is_stdout(output) && isatty(STDOUT_FILENO))
        return log_refusal(ERROR_USAGE, "name a file to write: -o flame.svg or -o flame.html");
    if (format.index >= 0)
        return format.index;
    const char *suffix = output_is_stdout(output) ? ".svg" : strrchr(output, '.') ?: "";
    if (strcasecmp(suffix, ".svg") == 0)
        return FORMAT_SVG;
    if (strcasecmp(suffix, ".html") == 0 || strcasecmp(suffix, ".htm") == 0)
        return FORMAT_HTML;
    return log_refusal(ERROR_USAGE, "%s ends in neither .svg nor .html (or give --format)", output);
}

/* Of a text file, the kinds that it has, unless --kind names one. */
static unsigned kinds_shown(const struct answer *answer, const struct query *query) {
    unsigned held = 0;
    if (query->any_kind)
        VECTOR_FOREACH(sample, &answer->profile->samples)
            held |= 1U << sample->kind;
    return held & PARTS_WALL ?: held ?: query->parts & PARTS_OF_KINDS;
}

static void selection_print(FILE *text, const struct selection *filters) {
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        if (filters->lists[label].count)
            fprintf(text, " · %s", label == LABEL_COMM ? "process" : label_table[label].name);
        VECTOR_FOREACH(item, &filters->lists[label])
            fprintf(text, "%s %s", item == filters->lists[label].items ? "" : ",", *item);
    }
    const char *before = " · waits for ";
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (filters->reasons & 1U << reason) {
            fprintf(text, "%s%s", before, reason_names[reason]);
            before = ", ";
        }
    if (filters->no_idle)
        fputs(" · without idle waits", text);
    if (filters->matches.count || filters->excludes.count)
        fputs(" · stacks chosen by their frames", text);
}

/* A graph outlives the day and the terminal that it was made in, so it says what it shows. */
static char *subtitle_make(const struct answer *answer) {
    char *subtitle = NULL;
    size_t size;
    FILE *text = open_memstream(&subtitle, &size);
    if (!text)
        return NULL;
    struct span covered = answer->covered;
    if (covered.end_ns) {
        fputs(span_full_text(covered).text, text);
        if (answer->coverage.gaps.count)
            fprintf(text, ", of which %s recorded", duration_text(answer->recorded_ns).text);
    } else if (answer->timed) {
        fputs("Nothing was recorded in this range", text);
    }
    VECTOR_FOREACH(path, &answer->query.source.inputs)
        fprintf(text, "%s%s", path == answer->query.source.inputs.items ? "" : ", ",
                strcmp(*path, "-") == 0 ? "standard input" : basename(*path));
    selection_print(text, &answer->query.filters);
    fclose(text);
    return subtitle;
}

/* The page holds more than it first shows, and the shares on stderr are of what it shows. */
static void shown_describe(const struct answer *answer, const struct query *query) {
    struct profile profile = *answer->profile;
    struct answer shown = *answer;
    shown.query = *query;
    shown.profile = &profile;
    shown.total = 0;
    profile.samples = (typeof(profile.samples)){0};
    VECTOR_FOREACH(sample, &answer->profile->samples)
        if (options.kinds & 1U << sample->kind &&
            !(options.no_idle && reason_is_idle(sample->reason))) {
            VECTOR_PUSH(&profile.samples, *sample);
            shown.total += sample->total;
        }
    answer_describe(&shown);
    VECTOR_FREE(&profile.samples);
}

static int flame_run(const struct query *query) {
    int chosen = format_choose();
    if (chosen < 0)
        return chosen;

    /* The page has switches for the kind and for idle waits: those options only set them. */
    bool page = chosen == FORMAT_HTML, with_timeline = page && !query->source.inputs.count;
    struct query held = QUERY_WITH(query, .parts = with_timeline ? PARTS_OF_KINDS : 0,
                                   .drop_filters = page ? FILTERS_IDLE : 0);
    unsigned detail =
        DETAIL_STACKS | (options.wakers ? DETAIL_WAKERS : 0) | (with_timeline ? DETAIL_SPANS : 0);
    AUTO(answer) *answer = NULL;
    FILE *out = NULL;
    int error = answer_load(&held, detail, &answer);
    if (error < 0 || (error = output_open(output, &out)) < 0)
        return error;

    AUTO_FREE char *subtitle = subtitle_make(answer);
    options.subtitle = subtitle;
    options.covered = answer->covered;
    options.kinds = kinds_shown(answer, query);
    options.offered = query_source_parts(query);
    options.probe = query->filters.probe;
    options.by = query->by;
    options.counts = !answer->timed;
    options.no_idle = query->filters.no_idle;
    (page ? flame_write_html : flame_write_svg)(out, answer->profile, &options);
    error = output_close(output, out);
    if (error == 0)
        shown_describe(answer, query);
    return error;
}

const struct command flame_command = {
    .name = "flame",
    .summary = "Draw a flame graph: an SVG, or a page with a timeline and a table of functions",
    .details = "Either is one file, which needs no server and no network.\n"
               "\n"
               "  lookback flame --last 15m -o incident.html\n"
               "  lookback flame --unit postgresql --kind wall --no-idle -o wall.svg\n"
               "  lookback flame --kind offcpu --reason lock --wakers -o locks.svg\n",
    .shared = OPTIONS_VIEW,
    .options = option_specs,
    .run = flame_run,
};
