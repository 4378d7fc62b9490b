#include "client/render/diff.h"

#include "client/render/describe.h"
#include "client/render/tables.h"
#include "profile/folded.h"

#define BAR_WIDTH 10
#define STACK_FRAMES_SHOWN 4
#define GOROUTINE_FRAMES_SHOWN 2 /* they are followed by how long they were parked */

/* The last `most` frames of a change's stack, root first, and a wait's reason. With `to_self`, a
 * wait's stack ends at the function that made it. */
static char *stack_text(const struct comparison *comparison, const struct change *change,
                        size_t most, const char *separator, bool to_self) {
    const struct functions *functions = comparison->sides[change->side].functions;
    const struct stack *stacks = functions->profile->stacks.items;
    const struct sample *sample = change->sample;
    uint32_t at = to_self ? functions_self_stack(functions, sample) : sample->stack;

    char *text = xstrdup(functions->list.items[functions->of_reason[sample->reason]].name);
    if (at != sample->stack &&
        strcmp(profile_leaf_name(functions->profile, sample->stack), MARKER_PARKED) == 0) {
        AUTO_FREE char *reason = text;
        text = xasprintf("%s%s%s", MARKER_PARKED, separator, reason);
    }
    for (size_t shown = 0; at && shown <= most; at = stacks[at].parent, shown++) {
        const struct function *function =
            &functions->list.items[functions->of_frame[stacks[at].frame]];
        AUTO_FREE char *rest = text;
        AUTO_FREE char *name =
            shown < most
                ? folded_frame(to_self ? name_without_path(function->name) : function->name,
                               function->kind)
                : xstrdup("…");
        text = xasprintf("%s%s%s", name, *rest ? separator : "", rest);
    }
    return text;
}

static struct unit_text rate_text(const struct comparison *comparison, double rate) {
    struct unit_text out;
    if (comparison->shares)
        snprintf(out.text, sizeof(out.text), "%.1f%%", 100 * rate);
    else if (rate <= 0)
        snprintf(out.text, sizeof(out.text), "0");
    else if (answer_is_time(comparison->sides[AFTER].answer))
        snprintf(out.text, sizeof(out.text), "%.20s/s",
                 duration_text(llround(rate) * NS_PER_US).text);
    else if (answer_is_bytes(comparison->sides[AFTER].answer))
        snprintf(out.text, sizeof(out.text), "%.20s/s", size_text(llround(rate)).text);
    else
        snprintf(out.text, sizeof(out.text), "%.20s/s", count_text(rate).text);
    return out;
}

static void add_rates(struct grid *grid, const struct comparison *comparison,
                      const struct change *change, double largest) {
    double before = change->rates[BEFORE], after = change->rates[AFTER];
    enum style style = change->noise ? STYLE_DIM : after > before ? STYLE_RED : STYLE_BLUE;
    grid_add(grid, style, "%c%s", after < before ? '-' : '+',
             rate_text(comparison, change_size(change)).text);
    grid_add(grid, style, "%s", bar_text(change_size(change) / largest, BAR_WIDTH).text);
    grid_add(grid, STYLE_PLAIN, "%s", rate_text(comparison, before).text);
    grid_add(grid, STYLE_PLAIN, "%s", rate_text(comparison, after).text);
    if (change->noise)
        grid_add(grid, style, "noise");
    else if (before > 0 && after > 0)
        grid_add(grid, style, "%.*fx", after < 10 * before ? 2 : 0, after / before);
    else
        grid_add(grid, style, after > 0 ? "new" : "gone");
}

static void print_table(const struct comparison *comparison, const changes *list) {
    const struct change *first = &list->items[0];
    const struct grouping *by = &comparison->sides[AFTER].answer->query.by;
    AUTO(grid) *grid =
        GRID_NEW({"CHANGE", .right = true}, {"", .drop = 4}, {"BEFORE", .right = true, .drop = 1},
                 {"AFTER", .right = true, .drop = 1}, {"RATIO", .right = true});
    if (!first->group)
        GRID_ADD_COLUMN(grid, "PROCESS", .min_width = 10, .drop = 2);
    if (first->function)
        GRID_ADD_COLUMN(grid, "MODULE", .min_width = 12, .drop = 3);
    const char *title = first->function  ? "FUNCTION"
                        : first->sample  ? "STACK"
                        : by->count == 1 ? label_title(by->labels[0])
                                         : "GROUP";
    GRID_ADD_COLUMN(grid, title, .min_width = first->sample ? 48 : 24);

    double largest = MAX(change_size(first), change_size(&list->items[list->count - 1]));
    VECTOR_FOREACH(change, list) {
        add_rates(grid, comparison, change, largest);
        grid_add(grid, STYLE_PLAIN, "%s", change->group ?: change->process);
        if (change->function) {
            grid_add(grid, STYLE_DIM, "%s", function_module(change->function));
            grid_add(grid, function_style(change->function), "%s", change->function->name);
        } else if (change->sample) {
            AUTO_FREE char *stack =
                stack_text(comparison, change,
                           change->sample->kind == KIND_GOROUTINES ? GOROUTINE_FRAMES_SHOWN
                                                                   : STACK_FRAMES_SHOWN,
                           " > ", true);
            grid_add(grid, STYLE_PLAIN, "%s", stack);
        }
    }
    grid_print(grid);
}

static void add_changes(struct json_object *array, const struct comparison *comparison,
                        const changes *list) {
    double scale = comparison->shares ? 100 : 1;
    VECTOR_FOREACH(change, list) {
        struct json_object *object = json_add_object(array, NULL);
        json_add_string(object, change->group ? "group" : "process",
                        change->group ?: change->process);
        if (change->function)
            json_add_function(object, change->function);
        if (change->sample) {
            AUTO_FREE char *stack = stack_text(comparison, change, SIZE_MAX, ";", false);
            json_add_string(object, "stack", stack);
        }
        json_add_real(object, "before", scale * change->rates[BEFORE]);
        json_add_real(object, "after", scale * change->rates[AFTER]);
        json_add_real(object, "change", scale * (change->rates[AFTER] - change->rates[BEFORE]));
        json_add_bool(object, "noise", change->noise);
    }
}

void diff_print_json(const struct comparison *comparison) {
    AUTO_JSON *root = answer_json(comparison->sides[AFTER].answer);
    json_add(root, "against", answer_json(comparison->sides[BEFORE].answer));
    json_add_string(root, "measure",
                    comparison->empty    ? NULL
                    : comparison->shares ? "percent"
                                         : "per_second");
    add_changes(json_add_array(root, "changes"), comparison, &comparison->changed);
    add_changes(json_add_array(root, "spread"), comparison, &comparison->spread);
    add_changes(json_add_array(root, "stacks"), comparison, &comparison->stacks);
    json_print(root);
}

static void print_totals(const struct comparison *comparison) {
    uint64_t totals[SIDES];
    double rates[SIDES];
    for (int i = 0; i < SIDES; i++) {
        totals[i] = comparison->sides[i].answer->total;
        rates[i] = (double)totals[i] / comparison->sides[i].exposure;
    }
    printf("In all: %s before, %s after", rate_text(comparison, rates[BEFORE]).text,
           rate_text(comparison, rates[AFTER]).text);
    if (totals[BEFORE] && !comparison_is_noise(comparison, totals, 1))
        style_printf(rates[AFTER] > rates[BEFORE] ? STYLE_RED : STYLE_BLUE, " (%+.0f%%)",
                     percent_of_real(rates[AFTER] - rates[BEFORE], rates[BEFORE]));
    fputs("\n\n", stdout);
}

void diff_print(const struct comparison *comparison) {
    bool grouped = comparison->sides[AFTER].answer->query.by.count;
    if (!comparison->shares)
        print_totals(comparison);
    if (comparison->changed.count)
        print_table(comparison, &comparison->changed);
    else
        printf("No %s changed by more than sampling noise.\n", grouped ? "group"
                                                               : comparison->spread.count
                                                                   ? "function by itself"
                                                                   : "function");
    if (comparison->spread.count) {
        fputs("\nFunctions that changed together with their callees:\n", stdout);
        print_table(comparison, &comparison->spread);
    }
    if (comparison->stacks.count) {
        bool of_goroutines = comparison->stacks.items->sample->kind == KIND_GOROUTINES;
        printf("\nStacks that %s:\n", of_goroutines ? "changed" : "appeared or vanished");
        print_table(comparison, &comparison->stacks);
    }
    describe_limit(comparison->changed.count, comparison->changed_count, "changes");
}
