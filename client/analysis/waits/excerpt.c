#include "client/analysis/waits/excerpt.h"

#include <string.h>

#include "client/analysis/waits/frame_class.h"

/* The program's frames that identify a wait. With one, all callers of a wrapper would count as one
 * wait; with more, one lock would be split among its users' callers. */
#define IDENTIFYING_FRAMES 2
#define KERNEL_FRAMES_ALONE 4
/* Of more library frames than this, only the innermost and the outermost are shown. */
#define LIBRARY_FRAMES 2

/* The frame's rank, with its origin above the lowest byte. */
static uint64_t node_class(struct excerpts *excerpts, uint32_t node) {
    const struct profile *profile = excerpts->profile;
    uint32_t index = profile->stacks.items[node].frame;
    const struct frame *frame = &profile->frames.items[index];
    struct table_entry *entry = table_insert(&excerpts->classes, index);
    if (!entry->number)
        entry->number = frame_origin_of(profile, frame) << 8 | frame_rank_of(profile, frame);
    return entry->number;
}

static enum frame_rank node_rank(struct excerpts *excerpts, uint32_t node) {
    return (enum frame_rank)(node_class(excerpts, node) & 0xff);
}

static enum frame_origin node_origin(struct excerpts *excerpts, uint32_t node) {
    return (enum frame_origin)(node_class(excerpts, node) >> 8);
}

/* The innermost frame of the program itself or, if the stack has none, of what is nearest to it.
 * Managed frames say more than their interpreter's. 0 if all frames are generic or markers. */
static uint32_t first_own_node(struct excerpts *excerpts, uint32_t node) {
    uint32_t own = 0;
    int best = -1;
    for (; node; node = excerpts->profile->stacks.items[node].parent) {
        enum frame_rank rank = node_rank(excerpts, node);
        int nearness = (rank == RANK_MANAGED) << 8 | (int)node_origin(excerpts, node);
        if (rank >= RANK_NAMELESS && nearness > best) {
            own = node;
            best = nearness;
        }
    }
    return own;
}

static void excerpt_add(struct excerpt *excerpt, const struct excerpts *excerpts, uint32_t node) {
    excerpt->frames[excerpt->count++] = excerpts->profile->stacks.items[node].frame;
}

static void excerpt_add_gap(struct excerpt *excerpt) {
    excerpt->gap_after[excerpt->count - 1] = true;
}

/* The frames from `node` up to `own`: where the libraries wait, and how they were called. */
static void add_library_frames(struct excerpt *excerpt, struct excerpts *excerpts, uint32_t node,
                               uint32_t own) {
    const struct stack *nodes = excerpts->profile->stacks.items;
    enum frame_rank least = MAX(node_rank(excerpts, own), RANK_NATIVE);
    uint32_t named[LIBRARY_FRAMES];
    unsigned count = 0;
    for (uint32_t at = node; at != own; at = nodes[at].parent)
        if (node_rank(excerpts, at) >= least) {
            named[MIN(count, LIBRARY_FRAMES - 1)] = at;
            count++;
        }
    if (count > LIBRARY_FRAMES) {
        excerpt_add(excerpt, excerpts, named[0]);
        excerpt_add_gap(excerpt);
        excerpt_add(excerpt, excerpts, named[LIBRARY_FRAMES - 1]);
        return;
    }
    for (unsigned i = 0; i < count; i++)
        excerpt_add(excerpt, excerpts, named[i]);
    /* The nearest frame is kept even without a name: it may be all that tells two waits apart. */
    if (!count && node != own && least != RANK_MANAGED) {
        excerpt_add(excerpt, excerpts, node);
        if (nodes[node].parent != own)
            excerpt_add_gap(excerpt);
    }
}

/* The lowest rank that is worth showing among the callers of `own`. */
static enum frame_rank lowest_rank_shown(struct excerpts *excerpts, uint32_t own) {
    if (node_rank(excerpts, own) == RANK_MANAGED)
        return RANK_MANAGED;
    unsigned named = 0;
    for (uint32_t node = own; node; node = excerpts->profile->stacks.items[node].parent)
        named += node_rank(excerpts, node) == RANK_NATIVE &&
                 node_origin(excerpts, node) == node_origin(excerpts, own);
    return named >= IDENTIFYING_FRAMES ? RANK_NATIVE : RANK_NAMELESS;
}

/* `own` and its callers of the same origin. A run of nameless ones is shown by its first. */
static void add_own_frames(struct excerpt *excerpt, struct excerpts *excerpts, uint32_t own) {
    const struct stack *nodes = excerpts->profile->stacks.items;
    enum frame_rank least = lowest_rank_shown(excerpts, own), last = 0;
    unsigned taken = 0;
    bool skipped = false;
    for (uint32_t node = own; node && excerpt->count < EXCERPT_FRAMES; node = nodes[node].parent) {
        enum frame_rank rank = node_rank(excerpts, node);
        if (rank < least && node != own)
            continue;
        if (node_origin(excerpts, node) != node_origin(excerpts, own)) {
            skipped = true;
            continue;
        }
        bool collapsed = rank == RANK_NAMELESS && last == RANK_NAMELESS;
        if (skipped || collapsed)
            excerpt_add_gap(excerpt);
        if (!collapsed)
            excerpt_add(excerpt, excerpts, node);
        if (taken++ < IDENTIFYING_FRAMES) {
            excerpt->identifying_count = excerpt->count;
            excerpt->collapsed_caller = collapsed ? nodes[node].frame : 0;
        }
        last = rank;
        skipped = false;
    }
}

/* Compiled and interpreted code enter their runtime in different ways, which the program never
 * called, and which must not make two waits of one. */
static bool is_way_into_vm(struct excerpts *excerpts, uint32_t callee, uint32_t caller_node) {
    const struct profile *profile = excerpts->profile;
    const struct frame *frame = &profile->frames.items[callee];
    const struct frame *caller = profile_leaf(profile, caller_node);
    return caller->kind == FRAME_JIT && frame_is_of_vm(profile, frame);
}

struct excerpt excerpt_of(struct excerpts *excerpts, uint32_t stack, bool with_kernel) {
    const struct stack *nodes = excerpts->profile->stacks.items;
    struct excerpt excerpt = {0};
    uint32_t node = stack;
    for (; node && node_rank(excerpts, node) <= RANK_KERNEL; node = nodes[node].parent)
        if (node_rank(excerpts, node) == RANK_KERNEL && excerpt.count < KERNEL_FRAMES_ALONE)
            excerpt.frames[excerpt.count++] = nodes[node].frame;
    if (node)
        excerpt.count = MIN(excerpt.count, with_kernel);
    excerpt.kernel_count = excerpt.count;

    /* The call that the program made is the outermost of the generic frames at the leaf. If all
     * frames are generic, that would be the thread's start, so the innermost is taken. */
    uint32_t innermost = 0, outermost = 0;
    for (; node && node_rank(excerpts, node) <= RANK_GENERIC; node = nodes[node].parent)
        if (!frame_is_nameless_or_glue(excerpts->profile,
                                       &excerpts->profile->frames.items[nodes[node].frame])) {
            outermost = nodes[node].frame;
            innermost = innermost ?: outermost;
        }
    if (outermost && !(node && is_way_into_vm(excerpts, outermost, node)))
        excerpt.frames[excerpt.count++] = node ? outermost : innermost;

    unsigned call_count = excerpt.count;
    uint32_t own = first_own_node(excerpts, node);
    if (own) {
        add_library_frames(&excerpt, excerpts, node, own);
        excerpt.own_count = excerpt.count + 1;
        add_own_frames(&excerpt, excerpts, own);
    } else {
        if (node) /* a marker, such as [truncated] */
            excerpt_add(&excerpt, excerpts, node);
        excerpt.identifying_count = excerpt.count;
    }
    /* A thread can lose a global lock anywhere, so the function that it is in is not to blame. */
    if (outermost &&
        frame_is_global_lock(excerpts->profile, &excerpts->profile->frames.items[outermost])) {
        excerpt.identifying_count = excerpt.own_count = call_count;
        excerpt.collapsed_caller = 0;
    }
    return excerpt;
}

bool sample_needs_kernel_frame(const struct profile *profile, const struct sample *sample) {
    const struct label_set *labels = sample_labels(profile, sample);
    switch (sample->reason) {
    case REASON_NONE:
    case REASON_DISK:
    case REASON_FAULT:
    case REASON_MEMORY:
    case REASON_OTHER:
        return true;
    case REASON_LOCK:
        return labels->state == 'D' &&
               strcmp(profile_string(profile, labels->syscall), "futex") != 0;
    default:
        return false;
    }
}

static bool thread_waits_in(const struct profile *profile, const struct sample *sample,
                            enum reason reason, const char *function) {
    uint32_t node = sample->kind != KIND_GOROUTINES && sample->reason == reason ? sample->stack : 0;
    while (node && strcmp(profile_leaf_name(profile, node), function) != 0)
        node = profile->stacks.items[node].parent;
    return node;
}

bool sample_is_of_go_poller(const struct profile *profile, const struct sample *sample) {
    return thread_waits_in(profile, sample, REASON_NETWORK, "runtime.netpoll");
}

bool sample_is_of_idle_go_thread(const struct profile *profile, const struct sample *sample) {
    return thread_waits_in(profile, sample, REASON_IDLE, "runtime.schedule");
}

static uint64_t hash_string(const struct profile *profile, uint32_t string, uint64_t seed) {
    return text_hash(profile_string(profile, string), seed) ?: 1;
}

static uint64_t stack_key(struct excerpts *excerpts, uint32_t stack, bool with_kernel) {
    uint64_t id = (uint64_t)stack << 1 | with_kernel, key = table_number(&excerpts->keys, id);
    if (key)
        return key;
    const struct profile *profile = excerpts->profile;
    struct excerpt excerpt = excerpt_of(excerpts, stack, with_kernel);
    key = 1;
    for (unsigned i = 0; i < excerpt.identifying_count; i++)
        key = hash_string(profile, profile->frames.items[excerpt.frames[i]].name, key);
    if (excerpt.collapsed_caller)
        key = hash_string(profile, profile->frames.items[excerpt.collapsed_caller].name, key);
    return table_insert(&excerpts->keys, id)->number = key;
}

uint64_t program_key(const struct profile *profile, uint32_t index) {
    const struct thread *thread = &profile->threads.items[index];
    uint64_t key = hash_string(profile, thread->comm, 0);
    key = thread->script ? hash_string(profile, thread->script, key) : key;
    return thread->unit ? hash_string(profile, thread->unit, key) : key;
}

static uint64_t combine_keys(uint64_t key, uint64_t seed) {
    return XXH3_64bits_withSeed(&key, sizeof(key), seed) ?: 1;
}

/* A lock of the kernel's own need not belong to the file that the call works on. */
uint32_t sample_lock(const struct profile *profile, const struct sample *sample) {
    return sample->reason == REASON_LOCK && !sample_needs_kernel_frame(profile, sample)
               ? sample_labels(profile, sample)->target
               : 0;
}

uint64_t excerpt_key(struct excerpts *excerpts, const struct sample *sample) {
    /* One fsync waits in several places in the kernel, but each kernel lock is its own wait. */
    const struct profile *profile = excerpts->profile;
    bool with_kernel = sample->reason == REASON_LOCK && sample_needs_kernel_frame(profile, sample);
    uint64_t of_stack =
        stack_key(excerpts, sample_is_blocked(sample) ? sample->stack : 0, with_kernel);
    uint32_t lock = sample_lock(profile, sample);
    return combine_keys(program_key(profile, sample->thread) + (sample->kind == KIND_GOROUTINES),
                        (lock ? hash_string(profile, lock, of_stack) : of_stack) + sample->reason);
}

uint64_t excerpt_waker_key(struct excerpts *excerpts, const struct sample *sample) {
    const struct thread *waker = &excerpts->profile->threads.items[sample->waker];
    return combine_keys(program_key(excerpts->profile, sample->waker),
                        stack_key(excerpts, waker->tid ? sample->waker_stack : 0, false));
}

bool excerpt_is_woken_from_its_place(struct excerpts *excerpts, const struct sample *sample) {
    return stack_key(excerpts, sample->stack, false) ==
           stack_key(excerpts, sample->waker_stack, false);
}

void excerpts_clear(struct excerpts *excerpts) {
    table_clear(&excerpts->classes);
    table_clear(&excerpts->keys);
}
