
#include "client/render/annotate.h"
#include "base/log.h"
#include "client/analysis/weights.h"
#include "client/commands/command.h"
#include "client/debuginfo/debuginfo.h"
#include "client/render/describe.h"

#define CONTEXT_UNSET UINT64_MAX
#define CONTEXT_DEFAULT 4
#define OTHERS_NAMED 3

static bool by_instruction;
static uint64_t context = CONTEXT_UNSET;
static const char *function_pattern, *module_pattern;
static string_list source_dirs;

static const struct option_spec options[] = {
    {"instructions", 0, NULL, option_flag, &by_instruction,
     "by instruction, even where lines are known"},
    {"context", 0, "N", option_number, &context, "rows around each that has weight (default: 4)"},
    {"module", 0, "GLOB", option_string, &module_pattern,
     "the function in this file, or in this build id"},
    {"source-dir", 0, "DIR", option_folders, &source_dirs, "look for source files here first"},
    {0},
};

/* The name that the debug files have given to a frame that had only a placeholder for a name. */
static const char *resolved_name(const struct profile *profile, uint32_t number) {
    const struct frame *old = &profile->frames.items[number];
    VECTOR_FOREACH(frame, &profile->frames)
        if (frame->kind == FRAME_NATIVE && !frame->nameless && frame->module == old->module &&
            frame->address == old->address)
            return profile_string(profile, frame->name);
    return NULL;
}

/* Debug files can be large and far away, so a function that was recorded by name takes only those
 * of its own module. */
static void matches_look_up(struct profile *profile, const struct search *search,
                            const char *pattern, function_matches *found) {
    function_matches_find(profile, pattern, module_pattern, found);
    struct function_match recorded = found->count ? found->items[0] : (struct function_match){0};
    debuginfo_add(profile, search, found->count ? recorded.module : MODULE_ANY);
    if (found->count == 1 && profile->frames.items[recorded.frame].nameless)
        pattern = resolved_name(profile, recorded.frame) ?: pattern;
    found->count = 0;
    function_matches_find(profile, pattern, module_pattern, found);
}

static void describe_others(const struct answer *answer, const function_matches *found) {
    const struct profile *profile = answer->profile;
    for (size_t i = 1; i < MIN(found->count, 1 + OTHERS_NAMED); i++) {
        const struct module *module = &profile->modules.items[found->items[i].module];
        log_info("also %s in %s%s%.8s, with %.1f%%", profile_string(profile, found->items[i].name),
                 profile_string(profile, module->path), module->build_id ? ", build " : "",
                 profile_string(profile, module->build_id),
                 percent_of(found->items[i].total, answer->total));
    }
    if (found->count > 1)
        log_info("this is the heaviest of %zu; choose by the whole name, --module or --comm",
                 found->count);
}

static void describe_no_lines(const struct answer *answer, const struct function_match *match) {
    const struct profile *profile = answer->profile;
    const struct frame *frame = &profile->frames.items[match->frame];
    const struct module *module = &profile->modules.items[match->module];
    if (frame->address && module->build_id)
        log_info("for source lines, install the debug symbols of %s (its -dbgsym or -debuginfo "
                 "package, for build %s), set $DEBUGINFOD_URLS, or build it with -g",
                 profile_string(profile, module->path), profile_string(profile, module->build_id));
    else
        log_info("%s has no lines or instructions: %s; see \"lookback report --callees\"",
                 profile_string(profile, match->name),
                 !answer->timed                ? "--input gives only names"
                 : frame->kind == FRAME_KERNEL ? "kernel functions are recorded by name alone"
                 : frame->kind == FRAME_NATIVE ? "its file could not be read when it ran"
                                               : "its runtime gave only the name");
}

/* Returns whether its lines are known. */
static bool annotation_fill(struct annotation *annotation, const struct search *search) {
    const struct profile *profile = annotation->answer->profile;
    const struct function_match *match = annotation->match;
    bool json = annotation->answer->query.json, has_lines = false;
    AUTO_VECTOR struct code_weights weights = code_weigh(profile, match, CODE_LINE);
    VECTOR_FOREACH(code, &weights.list)
        has_lines |= code->line != 0;
    annotation->self = weights.self;
    bool has_code = profile->frames.items[match->frame].address &&
                    profile->modules.items[match->module].build_id;
    bool lists_code = has_code && (by_instruction || !has_lines);

    struct listing_options listing_options = {
        .profile = profile,
        .search = search,
        .match = match,
        .context = context != CONTEXT_UNSET ? MIN(context, INT32_MAX)
                   : json                   ? 0
                                            : CONTEXT_DEFAULT,
        .source_dirs = &source_dirs,
        .recorded_ns = annotation->answer->covered.end_ns,
    };
    if (lists_code)
        listing_of_instructions(&listing_options, &annotation->instructions);
    if (has_lines && (json || !lists_code))
        listing_of_source(&listing_options, &annotation->lines);
    return has_lines;
}

static int annotate_run(const struct query *query) {
    /* Unless the selection has to see inlined frames, they are added later, and only for the
     * function's module. */
    struct query reading =
        QUERY_WITH(query, .drop_debuginfo = !(query_filters(query) & FILTERS_FRAME));
    AUTO(answer) *answer = NULL;
    int error = answer_load(&reading, DETAIL_STACKS | DETAIL_ADDRESSES | DETAIL_THREADS, &answer);
    if (error < 0)
        return error;
    AUTO(search) *search = search_new(answer->profile, &query->debug_dirs);
    AUTO_VECTOR function_matches found = {0};
    if (reading.debuginfo)
        function_matches_find(answer->profile, function_pattern, module_pattern, &found);
    else
        matches_look_up(answer->profile, search, function_pattern, &found);

    struct annotation annotation = {answer, .match = found.count ? found.items : NULL};
    bool lacks_lines = annotation.match && !annotation_fill(&annotation, search);
    if (query->json)
        annotation_print_json(&annotation);
    else if (annotation.match)
        annotation_print(&annotation);
    listing_clear(&annotation.lines);
    listing_clear(&annotation.instructions);

    fflush(stdout);
    if (!found.count && answer->total)
        describe_missing_function(answer->profile, function_pattern);
    if (lacks_lines)
        describe_no_lines(answer, annotation.match);
    if (annotation.match)
        describe_others(answer, &found);
    answer->query.debuginfo = true; /* they have been looked for, so do not advise --debuginfo */
    (found.count ? describe_basis : answer_describe)(answer);
    return 0;
}

const struct command annotate_command = {
    .name = "annotate",
    .operand = "FUNCTION",
    .operand_target = &function_pattern,
    .summary = "Show a function's weight by source line or instruction",
    .details =
        "FUNCTION is a name as report shows it, or a glob; it may be an inlined one. Lines need\n"
        "debug symbols, on this host or at $DEBUGINFOD_URLS; instructions need objdump and\n"
        "the binary that ran. Shares are of the function's total.\n\n"
        "  lookback annotate hash_search --unit postgresql\n"
        "  lookback annotate 'Parser::*' --instructions\n",
    .shared = (OPTIONS_VIEW & ~OPTIONS_BY) | OPTIONS_JSON,
    .options = options,
    .run = annotate_run,
};
