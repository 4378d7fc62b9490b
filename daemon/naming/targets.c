/* The names of what waits were on. */
#include <arpa/inet.h>
#include <inttypes.h>

#include "naming/internal.h"

/* A process keeps so many targets for each reason in a window. Of more, it keeps those that weigh
 * so many times as much as the first for which there is no room. */
#define TARGETS_MAX 64
#define STANDING_OUT 4

/* glibc's pthread_rwlock_t is aligned to 8, and has its futexes at 8 and 12. */
#define RWLOCK_FUTEX_OFFSET(address) (8 + (address) % 8)

static char *peer_text(const char *protocol, const struct target *target) {
    struct in6_addr address;
    memcpy(&address, target->address, sizeof(address));
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
    char text[INET6_ADDRSTRLEN];
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &target->address[is_ipv4 ? 3 : 0], text, sizeof(text));
    return xasprintf(is_ipv4 ? "%s:%s:%llu" : "%s:[%s]:%llu", protocol, text, target->number);
}

/* An abstract name starts with a NUL, which is shown as ss shows it. */
static char *unix_text(const struct target *target) {
    int skipped = !*target->name, size = (int)MIN(target->number, UNIX_NAME_BYTES);
    return xasprintf("unix:%s%.*s", skipped ? "@" : "", MAX(size - skipped, 0),
                     target->name + skipped);
}

static char *lock_text(struct naming *naming, const struct target *target, enum lock_word word) {
    uint64_t into = word == WORD_IN_RWLOCK ? RWLOCK_FUTEX_OFFSET(target->number) : 0;
    struct image *image = target->place ? mapped_files_image(naming->namer->options.files,
                                                             frame_file_id(target->place))
                                        : NULL;
    AUTO_FREE char *variable =
        image ? image_variable_at(image, frame_file_offset(target->place) - into) : NULL;
    return variable ? xasprintf("lock:%s", variable)
                    : xasprintf("lock:0x%" PRIx64, (uint64_t)target->number - into);
}

static char *target_text(struct naming *naming, const struct raw_target *raw, enum lock_word word) {
    const struct target *target = &raw->target;
    switch (target->kind) {
    case TARGET_TCP:
        return peer_text("tcp", target);
    case TARGET_UDP:
        return peer_text("udp", target);
    case TARGET_TCP_IN:
        return xasprintf("tcp-in:%llu", target->number);
    case TARGET_UDP_IN:
        return xasprintf("udp-in:%llu", target->number);
    case TARGET_UNIX:
        return unix_text(target);
    case TARGET_SOCKETPAIR:
        return xasprintf("unix:%llu", target->number);
    case TARGET_PIPE:
        return xasprintf("pipe:%llu", target->number);
    case TARGET_FUTEX:
        return lock_text(naming, target, word);
    default:
        return xasprintf("file:%s", raw->path);
    }
}

/* A call can wait for something else than what it works on: a read, for a page of its buffer. */
static bool fits(enum target_kind kind, struct verdict verdict, const struct wait_detail *wait) {
    bool is_socket = kind >= TARGET_TCP && kind <= TARGET_SOCKETPAIR;
    switch (verdict.reason) {
    case REASON_NETWORK:
        return is_socket;
    case REASON_POLL:
        return is_socket || kind == TARGET_PIPE || kind == TARGET_FILE;
    case REASON_PIPE:
        return kind == TARGET_PIPE || kind == TARGET_FILE;
    case REASON_DISK:
    case REASON_OTHER:
        return kind == TARGET_FILE;
    case REASON_FAULT:
        return kind == TARGET_FAULT;
    case REASON_LOCK:
        if (kind == TARGET_FUTEX)
            return verdict.word != WORD_OF_WAITER && wait->state != 'D';
        return kind == TARGET_FILE && verdict.word != WORD_OF_WAITER;
    default:
        return false;
    }
}

uint32_t name_target(struct naming *naming, const struct count_key *key, struct verdict verdict) {
    uint64_t hash = TARGET_HASH(key->target);
    const struct raw_target *raw =
        hash ? dictionary_target(naming->namer->options.dictionary, hash) : NULL;
    if (!raw || !naming->namer->options.names_targets ||
        !fits(raw->target.kind, verdict, &key->wait))
        return 0;
    struct table_entry *known = table_insert(&naming->targets, hash ^ verdict.word);
    if (!known->number) {
        AUTO_FREE char *text = target_text(naming, raw, verdict.word);
        known->number = add_string(naming, text);
    }
    return known->number;
}

/* The limit */

struct target_weight {
    uint64_t group; /* a process and a reason */
    uint64_t key, weight;
};

static uint64_t group_of(const struct profile *profile, const struct sample *sample) {
    return (uint64_t)profile->threads.items[sample->thread].pid * REASON_COUNT + sample->reason;
}

static uint64_t key_of(const struct profile *profile, const struct sample *sample) {
    return group_of(profile, sample) << 32 | sample_labels(profile, sample)->target;
}

static int by_group_and_weight(const void *left, const void *right) {
    const struct target_weight *a = left, *b = right;
    return COMPARE(a->group, b->group) ?: COMPARE(b->weight, a->weight);
}

/* The set of the key_of() that are over the limit. */
static struct table find_excess(const struct profile *profile) {
    AUTO_VECTOR VECTOR(struct target_weight) weights = {0};
    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        struct target_weight fresh = {group_of(profile, sample), key_of(profile, sample), 0};
        if (sample_labels(profile, sample)->target)
            VECTOR_FOR_KEY(&weights, &positions, fresh.key, fresh)->weight += sample->total;
    }
    VECTOR_SORT(&weights, by_group_and_weight);
    struct table excess = {0};
    for (size_t first = 0, end; first < weights.count; first = end) {
        const struct target_weight *items = weights.items;
        for (end = first; end < weights.count && items[end].group == items[first].group;)
            end++;
        for (size_t i = first; end - first > TARGETS_MAX && i < end; i++)
            if (items[i].weight <= STANDING_OUT * items[first + TARGETS_MAX].weight)
                table_insert(&excess, items[i].key)->number = true;
    }
    return excess;
}

void targets_limit(struct profile *profile) {
    AUTO_TABLE excess = find_excess(profile);
    VECTOR_FOREACH(sample, &profile->samples) {
        if (!table_find(&excess, key_of(profile, sample)))
            continue;
        struct label_set labels = *sample_labels(profile, sample);
        labels.target = profile_add_string(profile, TARGET_OTHER);
        sample->labels = profile_add_labels(profile, &labels);
    }
}
