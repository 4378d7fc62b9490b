#include <string.h>

#include "base/log.h"
#include "client/analysis/tracks.h"
#include "client/cli/output.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/firefox.h"
#include "client/render/pprof.h"
#include "client/render/speedscope.h"
#include "client/render/time_text.h"

/* Each takes about 150 bytes here, and a browser cannot open a file of many more. */
#define RECORDS_MAX 2000000
#define TOO_MANY_RECORDS "the selection has more than %d samples and waits"
#define NARROW_IT "choose a shorter range or fewer threads"

enum format {
    FORMAT_PPROF,
    FORMAT_SPEEDSCOPE,
    FORMAT_FIREFOX,
};

static const char *const format_names[] = {"pprof", "speedscope", "firefox", NULL};

static struct choice format = {format_names, -1};
static const char *output;
static bool wakers;

static const struct option_spec option_specs[] = {
    {"output", 'o', "FILE", option_string, &output, "where to write (default: stdout)"},
    {"format", 0, "FORMAT", option_choice, &format,
     "pprof (.pb.gz, .pprof), speedscope (.json) or firefox"},
    {"wakers", 0, NULL, option_flag, &wakers, "speedscope: under each wait, what ended it"},
    {0},
};

static void pprof_export(const struct answer *answer, FILE *out) {
    const struct profile *profile = answer->profile;
    struct pprof_options options = {.kinds = answer->query.parts,
                                    .unitless = !answer->timed,
                                    .time = answer->covered,
                                    .by = answer->query.by};
    AUTO_BUFFER bytes = {0};
    pprof_encode(profile, profile->samples.items, profile->samples.count, &options, &bytes);
    fwrite(bytes.bytes, 1, bytes.size, out);
}

/* A file's name need not be UTF-8, so the title is made safe as names are, and kept with them. */
static const char *title_make(const struct answer *answer) {
    AUTO_FREE char *title =
        answer->covered.end_ns ? xasprintf("%s, %s to %s", query_kind_name(&answer->query),
                                           time_iso_text(answer->covered.start_ns).text,
                                           time_iso_text(answer->covered.end_ns).text)
        : answer->timed        ? xstrdup("nothing recorded")
                               : xstrdup(basename(answer->query.source.inputs.items[0]));
    return profile_keep_string(answer->profile, title);
}

static void speedscope_export(const struct answer *answer, FILE *out) {
    struct fold_options options = {.by = answer->query.by, .wakers = wakers};
    speedscope_write(answer, &options, title_make(answer), out);
}

static void firefox_export(const struct answer *answer, FILE *out) {
    firefox_write(answer, title_make(answer), out);
}

static int pprof_load(const struct query *query, struct answer **ret) {
    return answer_load(query,
                       DETAIL_STACKS | DETAIL_THREADS | DETAIL_ADDRESSES | DETAIL_WAIT_COUNTS, ret);
}

static int speedscope_load(const struct query *query, struct answer **ret) {
    unsigned summed = DETAIL_STACKS | (wakers ? DETAIL_WAKERS : 0);
    if (query->source.inputs.count)
        return answer_load(query, summed, ret);
    struct query bounded = QUERY_WITH(query, .samples_max = RECORDS_MAX);
    int error = answer_load(&bounded, summed | DETAIL_TRACKS, ret);
    if (error < 0 || !(*ret)->coverage.overflowed)
        return error;
    log_warning(TOO_MANY_RECORDS
                ", so the file has only their sums: for threads in order of time, " NARROW_IT,
                RECORDS_MAX);
    (*ret)->query = *query;
    (*ret)->detail = summed | grouping_detail(&query->by);
    answer_read(*ret, NULL);
    return 0;
}

static int firefox_load(const struct query *query, struct answer **ret) {
    if (query->by.count)
        return log_refusal(ERROR_USAGE,
                           "--format firefox has a track for each thread, and no --by");
    bool shows_both = !query->kind_given && !query->any_kind;
    struct query bounded =
        QUERY_WITH(query, .parts = shows_both ? PARTS_WALL : 0, .samples_max = RECORDS_MAX);
    int error = answer_load(&bounded, DETAIL_STACKS | DETAIL_WAKERS | DETAIL_TRACKS, ret);
    if (error == 0 && (*ret)->coverage.overflowed)
        return log_refusal(-E2BIG, TOO_MANY_RECORDS ": " NARROW_IT, RECORDS_MAX);
    return error;
}

static const struct {
    int (*load)(const struct query *query, struct answer **ret);
    void (*write)(const struct answer *answer, FILE *out);
} exporters[] = {
    [FORMAT_PPROF] = {pprof_load, pprof_export},
    [FORMAT_SPEEDSCOPE] = {speedscope_load, speedscope_export},
    [FORMAT_FIREFOX] = {firefox_load, firefox_export},
};

static int export_run(const struct query *query) {
    struct text name = text_of(output ?: "");
    if (format.index < 0 && (text_strip_end(&name, ".pb.gz") || text_strip_end(&name, ".pprof")) &&
        name.length)
        format.index = FORMAT_PPROF;
    else if (format.index < 0 && text_strip_end(&name, ".json") && name.length)
        format.index = FORMAT_SPEEDSCOPE;
    if (format.index < 0)
        return log_refusal(ERROR_USAGE, "export needs --format pprof, speedscope or firefox");
    if (output_is_stdout(output) && isatty(STDOUT_FILENO))
        return log_refusal(ERROR_USAGE, "name a file to write with -o");
    if (wakers && format.index == FORMAT_PPROF)
        return log_refusal(ERROR_USAGE, "--wakers needs --format speedscope");

    AUTO(answer) *answer = NULL;
    FILE *out = NULL;
    int error = exporters[format.index].load(query, &answer);
    if (error < 0 || (error = output_open(output, &out)) < 0)
        return error;
    exporters[format.index].write(answer, out);
    error = output_close(output, out);
    if (error < 0)
        return error;
    answer_describe(answer);
    if (answer->detail & DETAIL_TIMES)
        describe_precision(answer, 0);
    return 0;
}

const struct command export_command = {
    .name = "export",
    .summary = "Write a profile for pprof, speedscope or the Firefox Profiler",
    .details = "  lookback export --last 15m -u nginx -o nginx.pb.gz\n"
               "  lookback export --kind wall -p 1234 --format speedscope -o wall.json\n"
               "  lookback export --at 14:05 -u api --format firefox -o api.json\n",
    .shared = OPTIONS_VIEW,
    .options = option_specs,
    .run = export_run,
};
