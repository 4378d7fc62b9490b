#include "profile/profile.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define STRING_CHUNK_BYTES 16384
#define PREFETCH_DISTANCE ((size_t)8)

const char *const reason_names[REASON_COUNT] = {
    "none",   "lock",    "disk",     "network",   "pipe",  "fault",
    "memory", "stopped", "runqueue", "throttled", "other", "condition",
    "poll",   "sleep",   "child",    "idle",      "gc",    "safepoint",
};

const char *const stack_end_names[STACK_END_COUNT] = {
    "whole",       "too_deep",   "table_pending", "no_table", "no_row",
    "unsupported", "unreadable", "no_mapping",    "32_bit",   "skipped",
};

/* Finds entries of a vector by their hash, which it keeps so that growing reads no entry. */
struct index {
    struct slot {
        uint32_t hash;
        uint32_t entry; /* plus one; 0 in a free slot */
    } * slots;
    uint32_t capacity, count;
};

/* Merging is bound by cache misses in these indexes. Most stacks have one child and one sample,
 * and most names one frame, so the first of each is found by position and only the rest by hash. */
struct profile_lookup {
    struct index strings, modules, frames, stacks, threads, label_sets, spans, samples, counters;
    VECTOR(uint32_t) first_frame;   /* by string */
    VECTOR(uint32_t) first_child;   /* by stack */
    VECTOR(uint32_t) first_sample;  /* by stack, plus one */
    VECTOR(uint32_t) latest_sample; /* without a stack, by thread, plus one */
    VECTOR(char *) chunks;
    char *free_text;
    size_t free_size, text_bytes;
    unsigned other_owners;
};

static void index_grow(struct index *index) {
    uint32_t capacity = index->capacity ? 2 * index->capacity : 64;
    struct slot *slots = xcalloc_dense(capacity, sizeof(*slots));
    for (uint32_t i = 0; i < index->capacity; i++) {
        if (!index->slots[i].entry)
            continue;
        uint32_t at = index->slots[i].hash & (capacity - 1);
        while (slots[at].entry)
            at = (at + 1) & (capacity - 1);
        slots[at] = index->slots[i];
    }
    free(index->slots);
    index->slots = slots;
    index->capacity = capacity;
}

/* The slot of the entry that `equal` accepts as `entry`, or the free slot where it belongs. */
#define INDEX_FIND(index, key_hash, equal)                          \
    ({                                                              \
        if ((index)->count >= (index)->capacity / 4 * 3)            \
            index_grow(index);                                      \
        uint32_t hash_ = (key_hash), mask_ = (index)->capacity - 1; \
        struct slot *slot_;                                         \
        for (uint32_t at_ = hash_;; at_++) {                        \
            slot_ = &(index)->slots[at_ & mask_];                   \
            uint32_t entry = slot_->entry - 1;                      \
            if (!slot_->entry || (slot_->hash == hash_ && (equal))) \
                break;                                              \
        }                                                           \
        slot_->hash = hash_;                                        \
        slot_;                                                      \
    })

static void index_fill(struct index *index, struct slot *slot, size_t entry) {
    slot->entry = entry + 1;
    index->count++;
}

/* The index of the item whose first `size` bytes are equal, after adding it if there is none. */
#define INTERN(index, vector, item, size)                                                   \
    ({                                                                                      \
        struct slot *found_ = INDEX_FIND(index, XXH3_64bits(item, size),                    \
                                         memcmp(&(vector)->items[entry], item, size) == 0); \
        if (!found_->entry) {                                                               \
            index_fill(index, found_, (vector)->count);                                     \
            VECTOR_PUSH(vector, *(item));                                                   \
        }                                                                                   \
        found_->entry - 1;                                                                  \
    })

/* Keys are compared as bytes, so they may hold no padding. */
#define FRAME_KEY_SIZE (offsetof(struct frame, nameless) + 1)
#define COUNTERS_KEY_SIZE offsetof(struct thread_counters, values)
_Static_assert(FRAME_KEY_SIZE == 26 && SAMPLE_KEY_SIZE == 27, "a key has padding");

struct profile *profile_new(void) {
    struct profile *profile = NEW(struct profile);
    struct profile_lookup *lookup = profile->lookup = NEW(struct profile_lookup);
    profile_add_string(profile, "");
    profile_add_module(profile, &(struct module){0});
    profile_add_thread(profile, &(struct thread){0});
    profile_add_labels(profile, &(struct label_set){0});
    VECTOR_PUSH(&profile->frames, (struct frame){0});
    VECTOR_PUSH(&profile->stacks, (struct stack){0});
    VECTOR_PUSH(&lookup->first_child, 0);
    VECTOR_PUSH(&lookup->first_sample, 0);
    return profile;
}

struct profile *profile_share(struct profile *profile) {
    __atomic_fetch_add(&profile->lookup->other_owners, 1, __ATOMIC_RELAXED);
    return profile;
}

void profile_free(struct profile *profile) {
    if (!profile || __atomic_fetch_sub(&profile->lookup->other_owners, 1, __ATOMIC_ACQ_REL))
        return;
    struct profile_lookup *lookup = profile->lookup;
    VECTOR_FOREACH(chunk, &lookup->chunks)
        free(*chunk);
    void *arrays[] = {
        profile->strings.items,    profile->modules.items,    profile->frames.items,
        profile->stacks.items,     profile->threads.items,    profile->spans.items,
        profile->samples.items,    profile->counters.items,   profile->windows.items,
        lookup->strings.slots,     lookup->modules.slots,     lookup->frames.slots,
        lookup->stacks.slots,      lookup->threads.slots,     lookup->spans.slots,
        lookup->samples.slots,     lookup->counters.slots,    lookup->chunks.items,
        lookup->first_frame.items, lookup->first_child.items, lookup->first_sample.items,
        profile->label_sets.items, lookup->label_sets.slots,  lookup->latest_sample.items,
    };
    for (size_t i = 0; i < LENGTH(arrays); i++)
        free(arrays[i]);
    free(lookup);
    free(profile);
}

size_t profile_bytes(const struct profile *profile) {
    const struct profile_lookup *lookup = profile->lookup;
    size_t slots = (size_t)lookup->strings.capacity + lookup->frames.capacity +
                   lookup->stacks.capacity + lookup->threads.capacity + lookup->samples.capacity +
                   lookup->counters.capacity + lookup->label_sets.capacity;
    return slots * sizeof(struct slot) + lookup->text_bytes +
           profile->strings.count * (sizeof(char *) + sizeof(uint32_t)) +
           profile->frames.count * sizeof(struct frame) +
           profile->stacks.count * (sizeof(struct stack) + 2 * sizeof(uint32_t)) +
           profile->threads.count * sizeof(struct thread) +
           profile->label_sets.count * sizeof(struct label_set) +
           profile->samples.count * sizeof(struct sample) +
           profile->counters.count * sizeof(struct thread_counters);
}

/* The length of the well-formed character of several bytes at `text`, or 0. */
static size_t utf8_length(const uint8_t *text, size_t left) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = __builtin_clz(~((uint32_t)text[0] << 24));
    if (length < 2 || length > 4 || length > left)
        return 0;
    uint32_t code = text[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

/* Returns the length written, which is at most `length`. */
static size_t make_safe(char *out, const uint8_t *text, size_t length) {
    size_t written = 0;
    for (size_t at = 0; at < length;) {
        uint8_t byte = text[at];
        if (byte < 0x80) {
            out[written++] = (char)(byte == ';' ? ':' : byte < ' ' || byte == 0x7f ? '?' : byte);
            at++;
            continue;
        }
        size_t size = utf8_length(text + at, length - at);
        bool control = size == 2 && byte == 0xc2 && text[at + 1] < 0xa0;
        /* U+FFFE and U+FFFF are well-formed, but XML refuses them. */
        bool no_character =
            size == 3 && byte == 0xef && text[at + 1] == 0xbf && text[at + 2] > 0xbd;
        if (!size || control || no_character) {
            out[written++] = '?';
        } else {
            memcpy(out + written, text + at, size);
            written += size;
        }
        at += MAX(size, 1);
    }
    return written;
}

/* Whether the text is printable ASCII without a semicolon, as nearly all names are. */
static bool is_plain(const char *text, size_t length) {
    typedef signed char bytes __attribute__((vector_size(16)));
    if (length < sizeof(bytes)) {
        for (size_t i = 0; i < length; i++)
            if ((signed char)text[i] < ' ' || text[i] == ';' || text[i] == 0x7f)
                return false;
        return true;
    }
    bytes unsafe = {0}, block;
    for (size_t at = 0; at < length; at += sizeof(block)) {
        memcpy(&block, text + MIN(at, length - sizeof(block)), sizeof(block));
        unsafe |= (block < ' ') | (block == ';') | (block == 0x7f);
    }
    uint64_t halves[2];
    memcpy(halves, &unsafe, sizeof(halves));
    return !(halves[0] | halves[1]);
}

static const char *keep_text(struct profile_lookup *lookup, const char *text, size_t length) {
    if (length >= lookup->free_size) {
        lookup->free_size = MAX(length + 1, STRING_CHUNK_BYTES);
        lookup->free_text = xreallocarray(NULL, lookup->free_size, 1);
        lookup->text_bytes += lookup->free_size;
        VECTOR_PUSH(&lookup->chunks, lookup->free_text);
    }
    char *kept = memcpy(lookup->free_text, text, length);
    kept[length] = 0;
    lookup->free_text += length + 1;
    lookup->free_size -= length + 1;
    return kept;
}

uint32_t profile_add_bytes(struct profile *profile, const char *text, size_t length) {
    AUTO_FREE char *safe = NULL;
    if (length == 0) {
        text = "";
    } else if (!is_plain(text, length)) {
        safe = xcalloc(length, 1);
        length = make_safe(safe, (const uint8_t *)text, length);
        text = safe;
    }
    struct profile_lookup *lookup = profile->lookup;
    const char **strings = profile->strings.items;
    struct slot *slot =
        INDEX_FIND(&lookup->strings, XXH3_64bits(text, length),
                   strncmp(strings[entry], text, length) == 0 && !strings[entry][length]);
    if (!slot->entry) {
        index_fill(&lookup->strings, slot, profile->strings.count);
        VECTOR_PUSH(&profile->strings, keep_text(lookup, text, length));
        VECTOR_PUSH(&lookup->first_frame, 0);
    }
    return slot->entry - 1;
}

uint32_t profile_add_string(struct profile *profile, const char *text) {
    return profile_add_bytes(profile, text, strlen(text));
}

const char *profile_keep_string(struct profile *profile, const char *text) {
    size_t length = strlen(text);
    if (is_plain(text, length))
        return keep_text(profile->lookup, text, length);
    uint32_t string = profile_add_string(profile, text);
    return profile_string(profile, string);
}

uint32_t profile_add_module(struct profile *profile, const struct module *module) {
    return INTERN(&profile->lookup->modules, &profile->modules, module, sizeof(*module));
}

uint32_t profile_add_frame(struct profile *profile, const struct frame *frame) {
    uint32_t *first = &profile->lookup->first_frame.items[frame->name];
    if (memcmp(&profile->frames.items[*first], frame, FRAME_KEY_SIZE) == 0)
        return *first;
    if (*first || !frame->name)
        return INTERN(&profile->lookup->frames, &profile->frames, frame, FRAME_KEY_SIZE);
    *first = profile->frames.count;
    VECTOR_PUSH(&profile->frames, *frame);
    return *first;
}

uint32_t profile_append_stack(struct profile *profile, uint32_t parent, uint32_t frame) {
    VECTOR_PUSH(&profile->stacks, (struct stack){.parent = parent, .frame = frame});
    VECTOR_PUSH(&profile->lookup->first_child, 0);
    VECTOR_PUSH(&profile->lookup->first_sample, 0);
    return profile->stacks.count - 1;
}

uint32_t profile_add_stack(struct profile *profile, uint32_t parent, uint32_t frame) {
    struct profile_lookup *lookup = profile->lookup;
    const struct stack *stacks = profile->stacks.items;
    uint32_t added = profile->stacks.count, first = lookup->first_child.items[parent];
    if (!first) {
        lookup->first_child.items[parent] = added;
    } else if (stacks[first].frame == frame) {
        return first;
    } else {
        uint64_t hash = ((uint64_t)parent << 32 | frame) * UINT64_C(0x9e3779b97f4a7c15);
        struct slot *slot =
            INDEX_FIND(&lookup->stacks, hash >> 32,
                       stacks[entry].parent == parent && stacks[entry].frame == frame);
        if (slot->entry)
            return slot->entry - 1;
        index_fill(&lookup->stacks, slot, added);
    }
    return profile_append_stack(profile, parent, frame);
}

uint32_t profile_add_thread(struct profile *profile, const struct thread *thread) {
    return INTERN(&profile->lookup->threads, &profile->threads, thread, sizeof(*thread));
}

uint32_t profile_add_labels(struct profile *profile, const struct label_set *labels) {
    return INTERN(&profile->lookup->label_sets, &profile->label_sets, labels, sizeof(*labels));
}

uint32_t profile_add_span(struct profile *profile, const struct span *span) {
    return INTERN(&profile->lookup->spans, &profile->spans, span, sizeof(*span));
}

static inline __attribute__((always_inline)) void add_sample(struct profile *profile,
                                                             const struct sample *sample) {
    struct profile_lookup *lookup = profile->lookup;
    if (sample->timed) {
        VECTOR_PUSH(&profile->samples, *sample);
        return;
    }
    uint32_t *likely = sample->stack ? &lookup->first_sample.items[sample->stack]
                                     : VECTOR_SLOT(&lookup->latest_sample, sample->thread);
    uint32_t count = profile->samples.count, at = *likely - 1;
    if (!*likely && sample->stack) {
        *likely = count + 1;
        VECTOR_PUSH(&profile->samples, *sample);
        return;
    }
    if (!*likely || memcmp(&profile->samples.items[at], sample, SAMPLE_KEY_SIZE) != 0)
        at = INTERN(&lookup->samples, &profile->samples, sample, SAMPLE_KEY_SIZE);
    if (!sample->stack)
        *likely = at + 1;
    if (at != count)
        sample_add_weights(&profile->samples.items[at], sample);
}

void profile_add_sample(struct profile *profile, const struct sample *sample) {
    add_sample(profile, sample);
}

void profile_add_samples(struct profile *profile, const struct sample *samples, size_t count) {
    const uint32_t *first = profile->lookup->first_sample.items;
    for (size_t i = 0; i < count; i++) {
        if (i + 2 * PREFETCH_DISTANCE < count) {
            __builtin_prefetch(&first[samples[i + 2 * PREFETCH_DISTANCE].stack]);
            uint32_t ahead = first[samples[i + PREFETCH_DISTANCE].stack];
            if (ahead) {
                const struct index *index = &profile->lookup->samples;
                if (index->count)
                    __builtin_prefetch(&index->slots[XXH3_64bits(&samples[i + PREFETCH_DISTANCE],
                                                                 SAMPLE_KEY_SIZE) &
                                                     (index->capacity - 1)]);
                __builtin_prefetch(&profile->samples.items[ahead - 1]);
                __builtin_prefetch(&profile->samples.items[ahead - 1].longest_start_ns);
            }
        }
        add_sample(profile, &samples[i]);
    }
}

void profile_add_counters(struct profile *profile, const struct thread_counters *counters) {
    size_t count = profile->counters.count;
    uint32_t at =
        INTERN(&profile->lookup->counters, &profile->counters, counters, COUNTERS_KEY_SIZE);
    if (at != count)
        thread_counters_add(&profile->counters.items[at], counters);
}

uint32_t profile_user_stack(const struct profile *profile, uint32_t stack) {
    const struct stack *nodes = profile->stacks.items;
    while (stack && profile->frames.items[nodes[stack].frame].kind == FRAME_KERNEL)
        stack = nodes[stack].parent;
    return stack;
}
