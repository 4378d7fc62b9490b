/* Finds a Ruby thread's execution context and its interpreter loops, with no symbol for either. */
#pragma once

#include "bpf/runtimes/ruby_names.h"

#define RUBY_CONTEXT_STACK 0
#define RUBY_CONTEXT_STACK_WORDS 8
#define RUBY_CONTEXT_FRAME 16
#define RUBY_CONTEXT_TAG 24
#define RUBY_CONTEXT_INTERRUPTS 32
#define RUBY_CONTEXT_THREAD 48
#define RUBY_INTERRUPTS_THAT_WAKE 0xa /* an exception or a wake-up, and a signal */

/* From a thread's blocking_region_buffer. */
#define RUBY_THREAD_INTERRUPT_QUEUE 24
#define RUBY_THREAD_INTERRUPT_MASKS 32
#define RUBY_THREAD_UNBLOCKER 80

#define RUBY_TAG_RESULT 8
#define RUBY_TAG_JUMP 16
#define RUBY_TAGS_MAX 1024      /* in one pass over a stack */
#define RUBY_TAG_DEPTH_MAX 4096 /* in its native frame */
#define RUBY_FILE_BYTES_MAX (1ULL << 28)

/* glibc's vector has two words for each module, and musl's one. */
#define RUBY_MODULE_WORDS 32
#define RUBY_LOCAL_WORDS 32

struct ruby_walk {
    __u64 context;
    __u64 tag, frame; /* the next of each */
    __u64 symbols;    /* see ruby_id_string(); 0 if they were not found */
    __u64 guard;      /* of glibc's jump buffers; 0 if the tags have the compiler's */
    __u64 cursor;     /* of a search */
    __u32 frames_left, tags_left;
    __u32 loop_ip, root_tag; /* their low halves */
    __u32 loops, tags_before_loop;
    /* How many more frames are marked than there are loops. Those that are unpaired come first. */
    __s32 surplus;
    bool awaits_lock;
};

_Static_assert(sizeof(struct ruby_walk) <= sizeof(((struct interpreted_walk *)0)->walker_state),
               "the walker's state fits");

INLINE struct ruby_walk *ruby_of(struct walk *walk) {
    return (void *)walk->interpreted.walker_state;
}

/* For stacks, which are read by the block. Zero if it cannot be read. */
INLINE __u64 ruby_stack_word(struct walk *walk, __u64 address) {
    return walk_read(walk, address) ? walk->word : 0;
}

/* The context */

/* A context and its thread point at each other. The id tells it from one that has taken the memory
 * of an ended thread, whose native thread Ruby keeps for reuse. */
SUBPROGRAM int ruby_is_own_context(struct walk *walk, __u64 context) {
    if (!walk || context < LOWEST_ADDRESS || context % 8)
        return false;
    const struct ruby_layout *layout = ruby_layout_of(walk);
    __u64 thread = ruby_word(walk, context + RUBY_CONTEXT_THREAD);
    if (thread % 8 || ruby_word(walk, thread + layout->thread_context) != context)
        return false;
    if (layout->thread_native)
        thread = ruby_word(walk, thread + layout->thread_native);
    return ruby_word(walk, thread + layout->thread_id) == walk->interpreted.thread_pointer;
}

/* Tries one word of one module's block. */
static long ruby_search_local(__u32 step, struct walk **context) {
    struct walk *walk = *context;
    struct ruby_walk *ruby = ruby_of(walk);
    __u64 word = step % RUBY_LOCAL_WORDS;
    if (!word && walk_will_repeat(walk))
        return 1;
    if (!word)
        ruby->frame = ruby_word(walk, ruby->cursor += 8);
    if (ruby->frame < LOWEST_ADDRESS)
        return 0;
    ruby->context = ruby_stack_word(walk, ruby->frame + 8 * word);
    if (ruby_is_own_context(walk, ruby->context))
        return 1;
    ruby->context = 0;
    return 0;
}

/* It is in a thread-local variable, which has no symbol from Ruby 3.3 on. Ruby is nearly always
 * the first module that has any, and has only a few. */
SUBPROGRAM int ruby_find_context(struct walk *walk) {
    if (!walk)
        return false;
    struct ruby_walk *ruby = ruby_of(walk);
    struct walk *context = walk;
    ruby->context = 0;
    ruby->cursor = ruby_word(walk, walk->interpreted.thread_pointer + THREAD_MODULES_OFFSET);
    if (ruby->cursor)
        bpf_loop(RUBY_MODULE_WORDS * RUBY_LOCAL_WORDS, ruby_search_local, &context, 0);
    return ruby->context != 0;
}

/* Tags
 *
 * Each native frame that catches Ruby's exceptions has a tag, with a jump buffer. Among them is
 * every interpreter loop. */

/* A register in a tag, by its offset in each kind of buffer. */
INLINE __u64 ruby_saved(struct walk *walk, __u64 tag, __u64 in_builtin, __u64 in_glibc) {
    __u64 guard = ruby_of(walk)->guard;
    __u64 word = ruby_stack_word(walk, tag + RUBY_TAG_JUMP + (guard ? in_glibc : in_builtin));
    return guard ? glibc_unscramble(word, guard) : word;
}

/* Start at the innermost tag. Builds that protect their control flow use glibc's setjmp(). */
SUBPROGRAM int ruby_begin_tags(struct walk *walk) {
    if (!walk)
        return 0;
    struct ruby_walk *ruby = ruby_of(walk);
    ruby->tag = ruby->context ? ruby_word(walk, ruby->context + RUBY_CONTEXT_TAG) : 0;
    ruby->tags_left = RUBY_TAGS_MAX;
    ruby->guard = ruby_word(walk, walk->interpreted.thread_pointer + GLIBC_POINTER_GUARD_OFFSET);
    if (!ruby->tag ||
        ruby->tag - ruby_saved(walk, ruby->tag, 0, GLIBC_JUMP_SP) > RUBY_TAG_DEPTH_MAX)
        ruby->guard = 0;
    return 0;
}

/* Move on from the next tag. Returns where its function resumes, or 0 at a bad one. */
INLINE __u64 ruby_take_tag(struct walk *walk) {
    if (!ruby_of(walk)->tag)
        return 0;
    struct ruby_walk *ruby = ruby_of(walk);
    __u64 tag = ruby->tag, ip = ruby_saved(walk, tag, BUILTIN_JUMP_IP, GLIBC_JUMP_IP);
    ruby->tag = 0;
    if (ip - walk->interpreted.file_base >= RUBY_FILE_BYTES_MAX || !ruby->tags_left--)
        return 0;
    __u64 previous = ruby_stack_word(
        walk, tag + RUBY_TAG_JUMP + (ruby->guard ? GLIBC_JUMP_BYTES : BUILTIN_JUMP_BYTES));
    ruby->tag = previous > tag ? previous : 0;
    return ip;
}

INLINE __u32 ruby_distance(__u32 one, __u32 other) {
    return min_u64((__u32)(one - other), (__u32)(other - one));
}

/* A loop sets its tag's result to nil, where other functions leave what was on the stack. And it is
 * the only caller of the interpreter proper, so compilers put it next to that. The loops are those
 * of the tags with nil that resume nearest to ruby->cursor, an address in the interpreter. */
static long ruby_count_loop(__u32 step, struct walk **context) {
    struct walk *walk = *context;
    struct ruby_walk *ruby = ruby_of(walk);
    __u64 tag = ruby->tag, result = ruby_stack_word(walk, tag + RUBY_TAG_RESULT);
    __u32 ip = ruby_take_tag(walk);
    if (!ruby->tag) {
        ruby->root_tag = ip ? tag : 0;
        return 1;
    }
    if (result == ruby_layout_of(walk)->nil &&
        (!ruby->loops ||
         ruby_distance(ip, ruby->cursor) < ruby_distance(ruby->loop_ip, ruby->cursor))) {
        ruby->loop_ip = ip;
        ruby->loops = 0;
        ruby->tags_before_loop = step;
    }
    ruby->loops += ip == ruby->loop_ip;
    return 0;
}

INLINE void ruby_rewind_tags(struct ruby_walk *ruby, __u64 tag) {
    ruby->tag = tag;
    ruby->tags_left = RUBY_TAGS_MAX;
}

/* Set loop_ip, loops and root_tag. `code` is that of any frame, or 0: an instruction is the address
 * of its part of the interpreter. */
SUBPROGRAM int ruby_count_loops(struct walk *walk, __u64 code) {
    if (!walk)
        return 0;
    struct ruby_walk *ruby = ruby_of(walk);
    struct walk *context = walk;
    __u64 first = ruby->tag, body = ruby_word(walk, code + RUBY_CODE_BODY);
    ruby->cursor = ruby_word(walk, ruby_word(walk, body + RUBY_BODY_INSTRUCTIONS));
    ruby->loop_ip = ruby->root_tag = ruby->loops = ruby->tags_before_loop = 0;
    bpf_loop(first ? RUBY_TAGS_MAX : 0, ruby_count_loop, &context, 0);
    ruby_rewind_tags(ruby, first);
    /* A loop that is just starting, or has caught something, has another result. */
    bpf_loop(ruby->tags_before_loop, ruby_count_loop, &context, 0);
    ruby_rewind_tags(ruby, first);
    return 0;
}

static long ruby_search_loop(__attribute__((unused)) __u32 step, struct walk **context) {
    struct walk *walk = *context;
    struct ruby_walk *ruby = ruby_of(walk);
    ruby->cursor = ruby->tag;
    __u32 ip = ruby_take_tag(walk);
    if (ip && ip == ruby->loop_ip && ruby->surplus >= 0)
        return 1;
    ruby->surplus += ip && ip == ruby->loop_ip;
    ruby->cursor = 0;
    return loop_ends_if(!ip);
}

/* The tag of the next loop that has frames; or 0. */
INLINE __u64 ruby_take_loop(struct walk *walk) {
    struct walk *context = walk;
    bpf_loop(RUBY_TAGS_MAX, ruby_search_loop, &context, 0);
    return ruby_of(walk)->cursor;
}

/* The global lock */

/* FUTEX_WAIT_BITSET, as glibc waits for a condition variable and not for a mutex. */
INLINE bool ruby_is_in_condition_wait(const struct walk *walk) {
    return walk->saved.syscall == SYSCALL_FUTEX && (syscall_argument(&walk->saved, 1) & 0x7f) == 9;
}

/* Ruby's threads sleep on the same kind of variable as they queue for the global lock on, and from
 * 3.3 on in the same function. But one that sleeps has a function set to unblock it, until it or
 * its waker clears that. The waker also leaves it an interrupt. */
SUBPROGRAM int ruby_awaits_lock(struct walk *walk) {
    if (!walk || !ruby_is_in_condition_wait(walk))
        return false;
    const struct ruby_layout *layout = ruby_layout_of(walk);
    __u64 context = ruby_of(walk)->context;
    walk->unreadable = false;
    __u64 members = ruby_word(walk, context + RUBY_CONTEXT_THREAD) + layout->thread_blocking;
    __u64 interrupts = ruby_word(walk, context + RUBY_CONTEXT_INTERRUPTS);
    if (ruby_word(walk, members + RUBY_THREAD_UNBLOCKER) ||
        (layout->wakes_in_turn && interrupts & RUBY_INTERRUPTS_THAT_WAKE &&
         !ruby_word(walk, members)))
        return false;
    /* These members have moved in a patch release, so their neighbours must be as expected. */
    __u64 queue = ruby_object(walk, ruby_word(walk, members + RUBY_THREAD_INTERRUPT_QUEUE));
    __u64 masks = ruby_object(walk, ruby_word(walk, members + RUBY_THREAD_INTERRUPT_MASKS));
    return RUBY_TYPE(queue) == RUBY_ARRAY && RUBY_TYPE(masks) == RUBY_ARRAY && !walk->unreadable;
}
