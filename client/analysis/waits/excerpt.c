#include "client/analysis/waits/excerpt.h"

#include <fnmatch.h>
#include <string.h>

/* The program's frames that identify a wait. With one, all callers of a wrapper would count as one
 * wait; with more, one lock would be split among its users' callers. */
#define IDENTIFYING_FRAMES 2
#define KERNEL_FRAMES_ALONE 4

/* From the least informative to the most. */
enum frame_rank {
    RANK_KERNEL_GENERIC = 1,
    RANK_KERNEL,
    RANK_GENERIC, /* how threads start, wait and wake, which is alike in every program */
    RANK_MARKER,
    RANK_NAMELESS,
    RANK_NATIVE,
    RANK_MANAGED,
};

// clang-format off
static const char *const generic_kernel_functions[] = {
    "*schedule*", "*_cond_resched*", "entry_SYSCALL*", "do_syscall_64", "x64_sys_call", "asm_*",
    "ret_from_fork*", "kthread", "*irq_exit*", "irqentry_*", "*exit_to_user_mode*", "*sysvec_*",
    "*common_interrupt", "*softirq*", "*wake_up*", "*wake*_function", "wake_*", "complete",
    "swake_*", "*bit_wait*", "*wait_on_bit*", "*wait_for_completion*", "*wait_for_common*",
    "folio_wait_bit*", "wait_woken", "*mutex_lock*", "rwsem_*", "down_*", "__down*", "*_spin_*",
    "fred_*",
    NULL,
};

static const char *const generic_modules[] = {
    "libc.so*", "libc-*", "ld-*", "libpthread*", "libstdc++*", "libc++*", "libgcc_s*", "libstd-*",
    "libjvm.so", "libjli.so", "libnio.so", "\\[vdso\\]", NULL,
};

static const char *const generic_functions[] = {
    /* The C library, in a static program. */
    "_start", "__libc_*", "start_thread", "*clone3", "__clone", "syscall", "*pthread_*", "*lll_*",
    "__futex_*", "__GI_*", "__syscall_*",
    /* C++ and Rust. */
    "std::*", "<std::*", "core::*", "<core::*", "<alloc::*", "__gthread_*", "__rust_*",
    "parking_lot*", "<parking_lot*", "lock_api::*", "<lock_api::*", "absl::*", "AbslInternal*",
    /* Go and Java. */
    "runtime.futex*", "runtime.mstart*", "runtime.mcall*", "runtime.goexit*", "runtime.main",
    "*syscall.*", "java.util.concurrent.*", "jdk.internal.*", "java.lang.Thread.*",
    "java.lang.Object.wait*", "sun.nio.*",
    /* Python. */
    "* (threading.py)", "* (queue.py)", "* (selectors.py)", "* (socket.py)", "* (ssl.py)",
    "\\[GIL\\]",
    /* postgres. */
    "WaitEventSetWait*", "WaitLatch*", "SetLatch", "PGSemaphore*",
    NULL,
};
// clang-format on

static bool matches_any(const char *text, const char *const *patterns) {
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

static enum frame_rank frame_rank_of(const struct profile *profile, const struct frame *frame) {
    const char *name = profile_string(profile, frame->name);
    const char *path = profile_string(profile, profile->modules.items[frame->module].path);
    if (frame->kind == FRAME_KERNEL)
        return matches_any(name, generic_kernel_functions) ? RANK_KERNEL_GENERIC : RANK_KERNEL;
    if (matches_any(basename(path), generic_modules) || matches_any(name, generic_functions))
        return RANK_GENERIC;
    if (frame->kind == FRAME_MARKER)
        return RANK_MARKER;
    if (frame->nameless)
        return RANK_NAMELESS;
    bool managed = frame->kind == FRAME_JIT || frame->kind == FRAME_INTERPRETED;
    return managed ? RANK_MANAGED : RANK_NATIVE;
}

static enum frame_rank node_rank(struct excerpts *excerpts, uint32_t node) {
    const struct profile *profile = excerpts->profile;
    uint32_t frame = profile->stacks.items[node].frame;
    struct table_entry *entry = table_insert(&excerpts->ranks, frame);
    if (!entry->number)
        entry->number = frame_rank_of(profile, &profile->frames.items[frame]);
    return (enum frame_rank)entry->number;
}

/* The lowest rank that is worth showing in this stack: managed frames say more than the
 * interpreter's, and named ones more than nameless ones. */
static enum frame_rank lowest_rank_shown(struct excerpts *excerpts, uint32_t node) {
    unsigned named = 0;
    for (; node; node = excerpts->profile->stacks.items[node].parent) {
        if (node_rank(excerpts, node) == RANK_MANAGED)
            return RANK_MANAGED;
        named += node_rank(excerpts, node) == RANK_NATIVE;
    }
    return named >= IDENTIFYING_FRAMES ? RANK_NATIVE : RANK_NAMELESS;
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
        if (!excerpts->profile->frames.items[nodes[node].frame].nameless) {
            outermost = nodes[node].frame;
            innermost = innermost ?: outermost;
        }
    if (outermost)
        excerpt.frames[excerpt.count++] = node ? outermost : innermost;

    /* The nearest frame is kept even without a name: it may be all that tells two waits apart. */
    enum frame_rank least = lowest_rank_shown(excerpts, node);
    unsigned identifying = excerpt.count + IDENTIFYING_FRAMES;
    if (node && least != RANK_MANAGED) {
        excerpt.frames[excerpt.count++] = nodes[node].frame;
        node = nodes[node].parent;
    }
    for (; node && excerpt.count < EXCERPT_FRAMES; node = nodes[node].parent)
        if (node_rank(excerpts, node) >= least)
            excerpt.frames[excerpt.count++] = nodes[node].frame;
    excerpt.identifying_count = MIN(excerpt.count, identifying);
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
    return table_insert(&excerpts->keys, id)->number = key;
}

uint64_t excerpt_key(struct excerpts *excerpts, const struct sample *sample) {
    /* One fsync waits in several places in the kernel, but each kernel lock is its own wait. */
    const struct profile *profile = excerpts->profile;
    bool with_kernel = sample->reason == REASON_LOCK && sample_needs_kernel_frame(profile, sample);
    uint64_t of_stack =
        stack_key(excerpts, sample_is_blocked(sample) ? sample->stack : 0, with_kernel);
    return text_hash(sample_comm(profile, sample), of_stack + sample->reason) ?: 1;
}

uint64_t excerpt_waker_key(struct excerpts *excerpts, const struct sample *sample) {
    const struct thread *waker = &excerpts->profile->threads.items[sample->waker];
    return hash_string(excerpts->profile, waker->comm,
                       stack_key(excerpts, waker->tid ? sample->waker_stack : 0, false));
}

void excerpts_clear(struct excerpts *excerpts) {
    table_clear(&excerpts->ranks);
    table_clear(&excerpts->keys);
}
