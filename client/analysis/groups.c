#include "client/analysis/groups.h"

void hottest_add(struct hottest_functions *hottest_of, uint32_t owner, uint32_t function,
                 uint64_t weight) {
    if (!weight)
        return;
    uint64_t sum = table_insert(&hottest_of->weights, (uint64_t)owner << 32 | function)->number +=
        weight;
    struct hottest *hottest = VECTOR_SLOT(&hottest_of->of_owner, owner);
    if (sum > hottest->weight)
        *hottest = (struct hottest){function, sum};
}

struct hottest hottest_get(const struct hottest_functions *hottest_of, uint32_t owner) {
    return owner < hottest_of->of_owner.count ? hottest_of->of_owner.items[owner]
                                              : (struct hottest){0};
}

void hottest_clear(struct hottest_functions *hottest_of) {
    table_clear(&hottest_of->weights);
    VECTOR_FREE(&hottest_of->of_owner);
}

/* Returns the index of the sample's group, plus one. */
static uint32_t find_group(struct groups *groups, struct table *by_text,
                           const struct profile *profile, const struct grouping *by,
                           const struct sample *sample) {
    struct label_text texts[LABEL_COUNT];
    const char *labels[LABEL_COUNT] = {sample_comm(profile, sample)};
    for (size_t i = 0; i < by->count; i++) {
        texts[i] = label_text(profile, sample, by->labels[i]);
        labels[i] = texts[i].text;
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < LABEL_COUNT && labels[i]; i++)
        hash = text_hash(labels[i], hash);
    for (size_t i = 0; i < by->count; i++)
        if (by->labels[i] == LABEL_CONTAINER) /* two can have one name */
            hash += label_value(profile, sample, LABEL_CONTAINER);

    struct table_entry *entry = table_insert(by_text, hash);
    if (!entry->number) {
        struct group group = {.thread = sample->thread};
        for (size_t i = 0; i < LABEL_COUNT && labels[i]; i++) {
            AUTO_FREE char *before = group.name;
            group.labels[i] = xstrdup(labels[i]);
            group.name = before ? xasprintf("%s %s", before, labels[i]) : xstrdup(labels[i]);
        }
        VECTOR_PUSH(&groups->list, group);
        entry->number = groups->list.count;
    }
    return entry->number;
}

static int compare_groups(const void *left, const void *right, void *context) {
    const struct group *list = context;
    const struct group *a = &list[*(const uint32_t *)left], *b = &list[*(const uint32_t *)right];
    return COMPARE(b->total, a->total) ?: strcmp(a->name, b->name);
}

struct groups *groups_new(const struct profile *profile, const struct grouping *by) {
    struct groups *groups = NEW(struct groups);
    groups->of_sample = xcalloc(profile->samples.count, sizeof(uint32_t));
    bool by_stack = grouping_detail(by) & DETAIL_STACKS;
    AUTO_TABLE by_text = {0};
    AUTO_TABLE by_fields = {0}; /* spares writing out the labels of each sample */

    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        uint32_t fields[] = {sample->thread, sample->labels, sample->kind, sample->reason};
        struct table_entry *known = table_insert(&by_fields, XXH3_64bits(fields, sizeof(fields)));
        if (!known->number || by_stack)
            known->number = find_group(groups, &by_text, profile, by, sample);

        groups->of_sample[i] = known->number - 1;
        struct group *group = &groups->list.items[groups->of_sample[i]];
        group->total += sample->total;
        estimate_add(&group->estimate, sample, sample->total);
        group->longest_us = MAX(group->longest_us, sample->longest_us);
    }
    groups->ranked = indexes_sorted(groups->list.count, compare_groups, groups->list.items);
    return groups;
}

void groups_find_hottest(struct groups *groups, const struct functions *functions) {
    CLEANUP(hottest_clear) struct hottest_functions hottest_of = {0};
    VECTOR_FOREACH(sample, &functions->profile->samples) {
        uint32_t group = groups->of_sample[sample - functions->profile->samples.items];
        hottest_add(&hottest_of, group, functions_self(functions, sample), sample->total);
        struct hottest hottest = hottest_get(&hottest_of, group);
        groups->list.items[group].hottest = &functions->list.items[hottest.function];
        groups->list.items[group].hottest_weight = hottest.weight;
    }
}

void groups_free(struct groups *groups) {
    if (!groups)
        return;
    VECTOR_FOREACH(group, &groups->list) {
        for (size_t i = 0; i < LABEL_COUNT; i++)
            free(group->labels[i]);
        free(group->name);
    }
    VECTOR_FREE(&groups->list);
    free(groups->of_sample);
    free(groups->ranked);
    free(groups);
}
