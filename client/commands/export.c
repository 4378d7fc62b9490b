#include <string.h>

#include "base/log.h"
#include "client/cli/output.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/pprof.h"
#include "client/render/speedscope.h"
#include "client/render/time_text.h"

enum format {
    FORMAT_PPROF,
    FORMAT_SPEEDSCOPE,
};

static const char *const format_names[] = {"pprof", "speedscope", NULL};

static struct choice format = {format_names, -1};
static const char *output;
static bool wakers;

static const struct option_spec option_specs[] = {
    {"output", 'o', "FILE", option_string, &output, "where to write (default: stdout)"},
    {"format", 0, "pprof|speedscope", option_choice, &format,
     "(default: by .pb.gz, .pprof or .json)"},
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

static void speedscope_export(const struct answer *answer, FILE *out) {
    AUTO(profile) *folded = profile_fold(
        answer->profile, &(struct fold_options){.by = answer->query.by, .wakers = wakers});
    AUTO_FREE char *title =
        answer->covered.end_ns ? xasprintf("%s, %s to %s", answer_kind(answer)->name,
                                           time_iso_text(answer->covered.start_ns).text,
                                           time_iso_text(answer->covered.end_ns).text)
        : answer->timed        ? xstrdup("nothing recorded")
                               : xstrdup(basename(answer->query.source.inputs.items[0]));
    /* A file's name need not be UTF-8. */
    const char *safe_title = profile_string(folded, profile_add_string(folded, title));
    speedscope_write(folded, safe_title, answer_is_time(answer) ? "microseconds" : "none", out);
}

static int export_run(const struct query *query) {
    struct text name = text_of(output ?: "");
    if (format.index < 0 && (text_strip_end(&name, ".pb.gz") || text_strip_end(&name, ".pprof")) &&
        name.length)
        format.index = FORMAT_PPROF;
    else if (format.index < 0 && text_strip_end(&name, ".json") && name.length)
        format.index = FORMAT_SPEEDSCOPE;
    if (format.index < 0)
        return log_refusal(ERROR_USAGE, "export needs --format pprof or --format speedscope");
    if (output_is_stdout(output) && isatty(STDOUT_FILENO))
        return log_refusal(ERROR_USAGE, "name a file to write with -o");
    bool pprof = format.index == FORMAT_PPROF;
    if (wakers && pprof)
        return log_refusal(ERROR_USAGE, "--wakers needs --format speedscope");

    unsigned detail = pprof ? DETAIL_THREADS | DETAIL_ADDRESSES | DETAIL_WAIT_COUNTS : 0;
    AUTO(answer) *answer = NULL;
    FILE *out = NULL;
    int error = answer_load(query, DETAIL_STACKS | detail | (wakers ? DETAIL_WAKERS : 0), &answer);
    if (error < 0 || (error = output_open(output, &out)) < 0)
        return error;
    (pprof ? pprof_export : speedscope_export)(answer, out);
    error = output_close(output, out);
    if (error == 0)
        answer_describe(answer);
    return error;
}

const struct command export_command = {
    .name = "export",
    .summary = "Write a profile for pprof or speedscope",
    .details = "  lookback export --last 15m -u nginx -o nginx.pb.gz\n"
               "  lookback export --kind wall -p 1234 --format speedscope -o wall.json\n",
    .shared = OPTIONS_VIEW,
    .options = option_specs,
    .run = export_run,
};
