#include "client/analysis/diff.h"

#include "profile/folded.h"

/* The chance that two recordings of one load show any difference at all. */
#define FALSE_ALARM_CHANCE 0.001
#define PERIOD_MIN 1000
/* A function is named as a spread change if this share of the change in its total is not in callees
 * that changed too. */
#define SPREAD_SHARE_MIN 0.5
/* A crowd of goroutines is estimated from a part of it, and one that stays is found by reading
 * after reading. So a smaller change than this share is noise, however many there are. */
#define GOROUTINES_CHANGE_MIN 0.25

/* Text may count microseconds or cycles, where one sample weighs a whole period. That period then
 * divides every count, and is no round number, since profilers avoid round frequencies. */
static double text_quantum(const struct profile *profile) {
    uint64_t divisor = 0;
    VECTOR_FOREACH(sample, &profile->samples)
        for (uint64_t rest = sample->total; rest;) {
            uint64_t next = divisor % rest;
            divisor = rest;
            rest = next;
        }
    return profile->samples.count > 1 && divisor > PERIOD_MIN && divisor % PERIOD_MIN
               ? (double)divisor
               : 1;
}

static bool is_of_goroutines(const struct answer *answer) {
    return answer->timed && answer->query.parts == 1U << KIND_GOROUTINES;
}

static double answer_quantum(const struct answer *answer) {
    if (is_of_goroutines(answer))
        return (double)NS_PER_S / NS_PER_US;
    double threshold_us = 1, weight = 0, squares = 0;
    VECTOR_FOREACH(window, &answer->profile->windows)
        threshold_us = MAX(threshold_us, (double)window->threshold_us);
    VECTOR_FOREACH(sample, &answer->profile->samples) {
        /* A sampled wait weighs the threshold, and a longer one is exact. */
        double each = sample->kind == KIND_OFFCPU && answer->timed ? threshold_us
                      : sample->count ? (double)sample->total / (double)sample->count
                                      : 1;
        weight += (double)sample->total;
        squares += (double)sample->total * each;
    }
    double least = answer->timed ? 1 : text_quantum(answer->profile);
    return weight > 0 ? MAX(squares / weight, least) : least;
}

struct comparison *comparison_new(const struct answer *before, const struct answer *after) {
    struct comparison *comparison = NEW(struct comparison);
    comparison->shares = !before->timed || !after->timed;
    for (int i = 0; i < SIDES; i++) {
        const struct answer *answer = i == BEFORE ? before : after;
        comparison->sides[i] = (struct side){
            .answer = answer,
            .functions = functions_new(answer->profile),
            .exposure =
                comparison->shares ? (double)answer->total : (double)answer->recorded_ns / NS_PER_S,
            .quantum = answer_quantum(answer),
        };
        comparison->empty |= comparison->sides[i].exposure <= 0;
    }
    return comparison;
}

void comparison_free(struct comparison *comparison) {
    if (!comparison)
        return;
    for (int i = 0; i < SIDES; i++) {
        functions_free(comparison->sides[i].functions);
        groups_free(comparison->sides[i].groups);
    }
    VECTOR_FREE(&comparison->changed);
    VECTOR_FREE(&comparison->spread);
    VECTOR_FREE(&comparison->stacks);
    free(comparison);
}

bool comparison_is_noise(const struct comparison *comparison, const uint64_t weights[SIDES],
                         size_t trials) {
    /* Observations are Poisson counts. If nothing changed, both sides have one rate, which is best
     * estimated from both, each by how many observations it rests on. */
    double rates[SIDES], precisions[SIDES];
    for (int i = 0; i < SIDES; i++) {
        rates[i] = (double)weights[i] / comparison->sides[i].exposure;
        precisions[i] = comparison->sides[i].exposure / comparison->sides[i].quantum;
    }
    /* Text does not say how it was sampled, so it is trusted no further than a recording. */
    for (int i = 0; i < SIDES; i++)
        if (!comparison->sides[i].answer->timed && comparison->sides[!i].answer->timed)
            precisions[i] = MIN(precisions[i], precisions[!i]);
    double pooled = (rates[BEFORE] * precisions[BEFORE] + rates[AFTER] * precisions[AFTER]) /
                    (precisions[BEFORE] + precisions[AFTER]);
    double variance = pooled * (1 / precisions[BEFORE] + 1 / precisions[AFTER]);
    /* Bonferroni's correction for the trials. A normal variable passes z deviations with a chance
     * below exp(-z * z / 2). */
    double z_squared = 2 * log((double)MAX(trials, 1) / FALSE_ALARM_CHANCE);
    double difference = rates[AFTER] - rates[BEFORE];
    return difference * difference <= z_squared * variance ||
           (is_of_goroutines(comparison->sides[AFTER].answer) &&
            fabs(difference) < GOROUTINES_CHANGE_MIN * pooled);
}

static double rate_change(const struct change *change) {
    return change->rates[AFTER] - change->rates[BEFORE];
}

static int compare_changes(const void *left, const void *right) {
    return COMPARE(rate_change(right), rate_change(left));
}

static void rate_and_sort(const struct comparison *comparison, changes *list, size_t trials) {
    VECTOR_FOREACH(change, list) {
        for (int i = 0; i < SIDES; i++)
            change->rates[i] = (double)change->weights[i] / comparison->sides[i].exposure;
        change->noise = comparison_is_noise(comparison, change->weights, trials);
    }
    VECTOR_SORT(list, compare_changes);
}

/* Folded text has no modules, so functions are matched by what it does show. */
static uint64_t hash_function(const struct function *function, uint64_t seed) {
    return text_hash(function->name, text_hash(frame_suffix(function->kind), seed));
}

static uint64_t hash_pair(uint64_t first, uint64_t second) {
    return XXH3_64bits_withSeed(&first, sizeof(first), second);
}

static changes compare_functions(const struct comparison *comparison, bool by_total) {
    changes list = {0};
    AUTO_TABLE known = {0};
    for (int side = AFTER; side >= BEFORE; side--) {
        const struct functions *functions = comparison->sides[side].functions;
        AUTO_VECTOR function_weights rows = {0};
        functions_weigh(functions, &rows);
        VECTOR_FOREACH(row, &rows) {
            struct change fresh = {profile_string(functions->profile, row->process),
                                   .function = &functions->list.items[row->function]};
            uint64_t weight = by_total ? row->total : row->self;
            uint64_t key = hash_function(fresh.function, text_hash(fresh.process, 0));
            if (weight)
                VECTOR_FOR_KEY(&list, &known, key, fresh)->weights[side] += weight;
        }
    }
    rate_and_sort(comparison, &list, list.count);
    return list;
}

/* Add each sample's rate to `own`, for the innermost of its functions that is in `changed`. */
static void add_innermost(const struct comparison *comparison, int side,
                          const struct table *changed, double *own) {
    const struct functions *functions = comparison->sides[side].functions;
    const struct profile *profile = functions->profile;
    const struct stack *stacks = profile->stacks.items;
    VECTOR_FOREACH(sample, &profile->samples) {
        const char *process = sample_comm(profile, sample);
        uint64_t seed = text_hash(process, 0), number = 0;
        for (uint32_t at = functions_self_stack(functions, sample); at && !number;
             at = stacks[at].parent) {
            uint32_t function = functions->of_frame[stacks[at].frame];
            number = table_number(changed, hash_function(&functions->list.items[function], seed));
        }
        if (number)
            own[number - 1] +=
                (side == AFTER ? 1 : -1) * (double)sample->total / comparison->sides[side].exposure;
    }
}

static uint64_t hash_change(const struct change *change) {
    return hash_function(change->function, text_hash(change->process, 0));
}

/* Every system call passes through these, so their callers say more. */
static bool is_syscall_entry(const struct function *function) {
    static const char *const starts[] = {"entry_SYSCALL_", "do_syscall_", "x64_sys_call"};
    for (size_t i = 0; i < LENGTH(starts) && function->kind == FRAME_KERNEL; i++)
        if (strncmp(function->name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* The innermost functions whose total changed by more than noise, and that `by_self` lacks. */
static changes compare_spread(const struct comparison *comparison, const changes *by_self) {
    changes list = compare_functions(comparison, true);
    AUTO_TABLE changed = {0};
    for (size_t i = 0; i < list.count; i++)
        if (!list.items[i].noise && !is_syscall_entry(list.items[i].function))
            table_insert(&changed, hash_change(&list.items[i]))->number = i + 1;
    /* A function that changed by itself takes its samples from its callers, and gets no row. */
    VECTOR_FOREACH(change, by_self)
        if (!change->noise)
            table_insert(&changed, hash_change(change))->number = list.count + 1;

    AUTO_FREE double *own = xcalloc(list.count + 1, sizeof(*own));
    for (int side = 0; side < SIDES && changed.count; side++)
        add_innermost(comparison, side, &changed, own);
    VECTOR_RETAIN(change, &list,
                  !change->noise &&
                      own[change - list.items] / rate_change(change) >= SPREAD_SHARE_MIN);
    return list;
}

static changes compare_groups(struct comparison *comparison) {
    changes list = {0};
    AUTO_TABLE known = {0};
    for (int i = AFTER; i >= BEFORE; i--) {
        struct side *side = &comparison->sides[i];
        side->groups = groups_new(side->answer->profile, &side->answer->query.by);
        VECTOR_FOREACH(group, &side->groups->list) {
            struct change fresh = {.group = group->name};
            VECTOR_FOR_KEY(&list, &known, text_hash(group->name, 0), fresh)->weights[i] +=
                group->total;
        }
    }
    rate_and_sort(comparison, &list, list.count);
    return list;
}

static void add_stacks(changes *list, struct table *known, const struct functions *functions,
                       int side) {
    const struct profile *profile = functions->profile;
    AUTO_FREE uint64_t *of_function = xcalloc(functions->list.count, sizeof(uint64_t));
    for (size_t i = 0; i < functions->list.count; i++)
        of_function[i] = hash_function(&functions->list.items[i], 0);
    AUTO_FREE uint64_t *of_stack = xcalloc(profile->stacks.count, sizeof(uint64_t));
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const struct stack *stack = &profile->stacks.items[i];
        of_stack[i] =
            hash_pair(of_stack[stack->parent], of_function[functions->of_frame[stack->frame]]);
    }
    VECTOR_FOREACH(sample, &profile->samples) {
        const char *process = sample_comm(profile, sample);
        uint64_t key = text_hash(process, hash_pair(of_stack[sample->stack], sample->reason));
        struct change fresh = {process, .sample = sample, .side = side};
        VECTOR_FOR_KEY(list, known, key, fresh)->weights[side] += sample->total;
    }
}

static changes compare_stacks(const struct comparison *comparison) {
    changes list = {0};
    AUTO_TABLE known = {0};
    for (int side = 0; side < SIDES; side++)
        add_stacks(&list, &known, comparison->sides[side].functions, side);
    size_t trials = list.count;
    /* Goroutines that have come to be parked for longer are in the same function as before. */
    bool with_all = is_of_goroutines(comparison->sides[AFTER].answer);
    VECTOR_RETAIN(change, &list,
                  (with_all || !(change->weights[BEFORE] && change->weights[AFTER])) &&
                      !comparison_is_noise(comparison, change->weights, trials));
    rate_and_sort(comparison, &list, trials);
    return list;
}

/* Keep the largest changes, which are at the list's two ends. */
static void keep_largest(changes *list, size_t limit) {
    if (!limit || list->count <= limit)
        return;
    size_t first = 0, last = list->count - 1;
    for (size_t taken = 0; taken < limit; taken++)
        if (change_size(&list->items[first]) >= change_size(&list->items[last]))
            first++;
        else
            last--;
    for (size_t i = last + 1; i < list->count; i++)
        list->items[first++] = list->items[i];
    list->count = limit;
}

void comparison_find_changes(struct comparison *comparison, const struct diff_options *options) {
    if (comparison->sides[AFTER].answer->query.by.count) {
        comparison->changed = compare_groups(comparison);
    } else {
        comparison->changed = compare_functions(comparison, options->by_total);
        comparison->stacks = compare_stacks(comparison);
        if (!options->by_total)
            comparison->spread = compare_spread(comparison, &comparison->changed);
    }
    VECTOR_RETAIN(change, &comparison->changed, options->with_noise || !change->noise);
    comparison->changed_count = comparison->changed.count;
    keep_largest(&comparison->changed, options->limit);
    keep_largest(&comparison->spread, options->limit);
    keep_largest(&comparison->stacks, options->limit);
}
