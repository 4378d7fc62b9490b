/* The walker for Ruby 3.1 to 4.0.
 *
 * Ruby's frames lie side by side on a stack of their own, and one with which an interpreter loop
 * began is marked. The marked frames are paired with the loops on the native stack in order. */
#pragma once

#include "bpf/runtimes/frame_cache.h"
#include "bpf/runtimes/interleave.h"
#include "bpf/runtimes/ruby_threads.h"
#include "bpf/runtimes/runtime_files.h"

#define RUBY_FRAME_PC 0
#define RUBY_FRAME_CODE 16
#define RUBY_FRAME_ENVIRONMENT 32

/* A frame points at the last of three words of its environment. */
#define RUBY_ENVIRONMENT_BYTES 24
#define RUBY_ENVIRONMENT_METHOD 0
#define RUBY_ENVIRONMENT_OUTER 8
#define RUBY_ENVIRONMENT_FLAGS 16
#define RUBY_ENVIRONMENT_TAGS 3ULL
#define RUBY_BLOCK_DEPTH_MAX 16

#define RUBY_IS_OUTERMOST 0x2
#define RUBY_BEGINS_LOOP 0x20
#define RUBY_IS_NATIVE 0x80
#define RUBY_FRAME_KIND(flags) ((flags)&0x7fff0001)
#define RUBY_C_METHOD 0x55550001
#define RUBY_DUMMY 0x79990001

#define RUBY_SYMBOLS_WORDS 16
#define RUBY_LIBRARY_FRAMES_MAX 8
/* From compiled code's stack pointer to the tag of the loop that runs it. */
#define RUBY_COMPILED_BYTES_MAX 1024

INLINE bool ruby_runs_code(__u64 flags) {
    return !(flags & RUBY_IS_NATIVE) && RUBY_FRAME_KIND(flags) != RUBY_DUMMY;
}

/* The frame under which an extension is initialised is marked too, but has no `pc` and no loop. */
INLINE bool ruby_begins_loop(__u64 flags, __u64 pc) {
    return ruby_runs_code(flags) && flags & RUBY_BEGINS_LOOP && pc;
}

/* Compiled code */

/* Move ruby->tag past those that the native walk has left behind. */
static long ruby_pass_tag(__attribute__((unused)) __u32 step, struct walk **context) {
    struct walk *walk = *context;
    return loop_ends_if(ruby_of(walk)->tag >= walk->registers[REGISTER_SP] || !ruby_take_tag(walk));
}

/* Set the registers to those with which the loop that runs this frame would resume. */
SUBPROGRAM int ruby_return_to_loop(struct walk *walk) {
    if (!walk)
        return false;
    struct walk *context = walk;
    bpf_loop(RUBY_TAGS_MAX, ruby_pass_tag, &context, 0);
    __u64 tag = ruby_of(walk)->tag, sp = walk->registers[REGISTER_SP];
    if (tag - sp > RUBY_COMPILED_BYTES_MAX)
        return false;
    __u64 loop_sp = ruby_saved(walk, tag, BUILTIN_JUMP_SP, GLIBC_JUMP_SP);
    if (loop_sp - sp > tag - sp)
        loop_sp = ruby_saved(walk, tag, BUILTIN_JUMP_SP + 8, GLIBC_JUMP_SP);
    __u64 ip = loop_sp - sp <= tag - sp ? ruby_take_tag(walk) : 0;
    if (!ip)
        return false;
    walk_note_stack_pointer(walk);
    walk_push(walk, FRAME_UNKNOWN);
    walk->registers[REGISTER_BP] = ruby_saved(walk, tag, BUILTIN_JUMP_BP, GLIBC_JUMP_BP);
    walk->registers[REGISTER_SP] = loop_sp;
    walk->known = 1U << REGISTER_SP | 1U << REGISTER_BP;
    walk->ip = ip + 1; /* as a return address */
    walk->interrupted = walk->guessed = false;
    return true;
}

/* YJIT's code has no unwind rows and keeps no frame pointer. It only ever runs right under a loop,
 * so the walk goes on from that loop's jump buffer. Ruby's frames will replace both. */
INLINE int ruby_step_compiled(struct walk *walk) {
    if (!walk->generated.spent++) {
        struct task_struct *task = (void *)walk->task;
        walk->interpreted.thread_pointer = BPF_CORE_READ(task, TASK_THREAD_POINTER);
        runtime_entry_copy(&walk->interpreted.entry, &walk->generated.entry);
        ruby_find_context(walk);
        ruby_begin_tags(walk);
    }
    return ruby_return_to_loop(walk) ? STEP_TAKEN : walk_step_by_frame_pointer(walk);
}

/* The start of a walk */

/* Copy a frame's environment, and return its flags; 0 if it cannot be read. */
SUBPROGRAM __u64 ruby_environment(struct walk *walk, __u64 environment) {
    if (!walk || !walk_copy(walk, environment - RUBY_ENVIRONMENT_FLAGS, RUBY_ENVIRONMENT_BYTES))
        return 0;
    return ruby_copied(walk, RUBY_ENVIRONMENT_FLAGS);
}

/* It leaves the code of the outermost one in ruby->cursor. */
static long ruby_count_marked_frame(__u32 step, struct walk **context) {
    struct walk *walk = *context;
    struct ruby_walk *ruby = ruby_of(walk);
    __u64 frame = ruby->frame + (__u64)step * ruby_layout_of(walk)->frame_bytes;
    __u64 pc = ruby_stack_word(walk, frame + RUBY_FRAME_PC);
    __u64 flags = ruby_environment(walk, ruby_stack_word(walk, frame + RUBY_FRAME_ENVIRONMENT));
    if (ruby_begins_loop(flags, pc)) {
        ruby->cursor = ruby_stack_word(walk, frame + RUBY_FRAME_CODE);
        ruby->surplus++;
    }
    return 0;
}

/* The table is the one array nearby in which an operator has a string. */
static long ruby_search_symbols(__u32 step, struct walk **context) {
    struct walk *walk = *context;
    __u64 start = walk->interpreted.file_base + ruby_layout_of(walk)->symbols;
    __u64 symbols = ruby_stack_word(walk, start + 8ULL * step);
    if (RUBY_TYPE(ruby_object(walk, ruby_id_string(walk, symbols, '+'))) != RUBY_STRING)
        return 0;
    ruby_of(walk)->symbols = symbols;
    return 1;
}

SUBPROGRAM int ruby_begin_frames(struct walk *walk) {
    if (!walk || !walk_copy(walk, ruby_of(walk)->context, RUBY_CONTEXT_FRAME + 8))
        return false;
    const struct ruby_layout *layout = ruby_layout_of(walk);
    struct ruby_walk *ruby = ruby_of(walk);
    struct walk *context = walk;
    __u64 stack = ruby_copied(walk, RUBY_CONTEXT_STACK);
    __u64 end = stack + 8 * ruby_copied(walk, RUBY_CONTEXT_STACK_WORDS);
    ruby->frame = ruby_copied(walk, RUBY_CONTEXT_FRAME);
    if (!stack || ruby->frame < stack || ruby->frame >= end ||
        (end - ruby->frame) % layout->frame_bytes)
        return false;
    ruby->frames_left = (end - ruby->frame) / layout->frame_bytes;
    ruby->symbols = 0;
    bpf_loop(layout->symbols ? RUBY_SYMBOLS_WORDS : 0, ruby_search_symbols, &context, 0);
    ruby->cursor = ruby->surplus = 0;
    bpf_loop(min_u64(ruby->frames_left, USER_FRAMES_MAX), ruby_count_marked_frame, &context, 0);
    return true;
}

INLINE bool ruby_begin(struct walk *walk) {
    struct ruby_walk *ruby = ruby_of(walk);
    if (!ruby_find_context(walk) || !ruby_begin_frames(walk))
        return false;
    ruby_begin_tags(walk);
    ruby_count_loops(walk, ruby->cursor);
    ruby->surplus = ruby->frames_left > USER_FRAMES_MAX ? 0 : ruby->surplus - (__s32)ruby->loops;
    ruby->awaits_lock = ruby_awaits_lock(walk);
    return true;
}

/* Frames */

/* With an environment copied: copy the entry of the method that it is, or that its block is written
 * in. False if there is none. */
SUBPROGRAM int ruby_find_method(struct walk *walk) {
    if (!walk)
        return false;
    for (int i = 0; !(ruby_copied(walk, RUBY_ENVIRONMENT_FLAGS) & RUBY_IS_OUTERMOST); i++)
        if (i == RUBY_BLOCK_DEPTH_MAX ||
            !ruby_environment(walk,
                              ruby_copied(walk, RUBY_ENVIRONMENT_OUTER) & ~RUBY_ENVIRONMENT_TAGS))
            return false;
    __u64 flags = ruby_object(walk, ruby_copied(walk, RUBY_ENVIRONMENT_METHOD));
    if (RUBY_INTERNAL_TYPE(flags) == RUBY_SPECIAL_VARIABLES)
        flags = ruby_object(walk, ruby_copied(walk, RUBY_SPECIAL_VARIABLES_METHOD));
    return RUBY_INTERNAL_TYPE(flags) == RUBY_METHOD_ENTRY;
}

/* `class` is from ruby_class_name(). */
INLINE void ruby_describe_begin(struct walk *walk, __u32 first_line, __u64 class) {
    code_begin(walk, WALKER_RUBY);
    code_add(walk, first_line | (class & 1) * RUBY_SINGLETON_METHOD);
}

/* The description's id, or 0. */
INLINE __u64 ruby_describe_finish(struct walk *walk, __u64 label, __u64 path, __u64 class) {
    int has_label = ruby_add_string(walk, label);
    ruby_add_string(walk, path);
    ruby_add_string(walk, class & ~1ULL);
    return has_label && !walk->unreadable ? code_finish(walk) : 0;
}

/* Add copied words to the key of a frame. */
INLINE void ruby_identify(struct walk *walk, __u64 start, __u64 end) {
    for (__u64 offset = start; offset < end; offset += 8)
        code_add(walk, ruby_copied(walk, offset));
}

/* Naming a frame takes twenty reads, and Rails's stacks have a hundred frames. So they are
 * remembered, by the code's place in its source and the start of its label. */
SUBPROGRAM __u64 ruby_recall_code(struct walk *walk, __u64 code, __u64 pc) {
    if (!walk)
        return 0;
    code_begin(walk, WALKER_RUBY);
    code_add(walk, pc);
    code_add(walk, ruby_copied(walk, RUBY_ENVIRONMENT_METHOD));
    walk_copy(walk, ruby_word(walk, code + RUBY_CODE_BODY) + RUBY_BODY_PATH,
              RUBY_BODY_LOCATION_BYTES);
    ruby_identify(walk, 0, RUBY_BODY_LOCATION_BYTES);
    ruby_object(walk, ruby_copied(walk, RUBY_BODY_LABEL - RUBY_BODY_PATH));
    ruby_identify(walk, RUBY_STRING_LENGTH, RUBY_OBJECT_BYTES);
    return frame_recall(walk);
}

/* These two start with the frame's environment copied, and return a frame of our own. */

SUBPROGRAM __u64 ruby_describe_c_method(struct walk *walk) {
    if (!walk || !ruby_find_method(walk))
        return code_frame(0, 0);
    code_begin(walk, WALKER_RUBY);
    ruby_identify(walk, RUBY_METHOD_DEFINITION, RUBY_OBJECT_BYTES);
    __u64 known = frame_recall(walk);
    if (known)
        return known;
    __u64 definition = ruby_copied(walk, RUBY_METHOD_DEFINITION);
    __u64 class = ruby_class_name(walk, ruby_copied(walk, RUBY_METHOD_OWNER));
    __u64 id = ruby_word(walk, definition + RUBY_DEFINITION_ID);
    __u64 name = ruby_id_string(walk, ruby_of(walk)->symbols, id);
    ruby_describe_begin(walk, 0, class);
    return frame_remember(walk, code_frame(ruby_describe_finish(walk, name, 0, class), 0));
}

SUBPROGRAM __u64 ruby_describe_code(struct walk *walk, __u64 code, __u64 pc) {
    if (!walk)
        return 0;
    __u64 class = 0;
    if (ruby_find_method(walk))
        class = ruby_class_name(walk, ruby_copied(walk, RUBY_METHOD_OWNER));
    if (!walk_copy(walk, ruby_word(walk, code + RUBY_CODE_BODY), RUBY_BODY_BYTES))
        return code_frame(0, 0);
    __u64 label = ruby_copied(walk, RUBY_BODY_LABEL), path = ruby_copied(walk, RUBY_BODY_PATH);
    ruby_describe_begin(walk, ruby_first_line(walk), class);
    __u64 position = ruby_position(walk, pc);
    return frame_remember(walk,
                          code_frame(ruby_describe_finish(walk, label, path, class), position));
}

INLINE bool ruby_stage(struct walk *walk, __u64 frame) {
    return interleave_stage(walk, frame_rest(frame) >> CODE_POSITION_BITS,
                            frame & CODE_POSITION_UNKNOWN);
}

/* Whether the next native frame is the one that the holder of an address has called. */
SUBPROGRAM int ruby_is_callee(struct walk *walk, __u64 address) {
    if (!walk || walk->interpreted.native_next + 1 >= walk->interpreted.native_count)
        return false;
    walk->interpreted.native_next++;
    int is_callee = interleave_is_at(walk, address) &&
                    walk->interpreted.native_next + 1 < walk->interpreted.native_count;
    walk->interpreted.native_next--;
    return is_callee;
}

/* A loop is two native frames: the one with the tag, and the interpreter proper or compiled code.
 * Keep the frames up to the second of those, and pass over it. */
static long ruby_approach_loop(__attribute__((unused)) __u32 step, struct walk **context) {
    struct walk *walk = *context;
    __u64 tag = ruby_of(walk)->cursor;
    if (interleave_is_at(walk, tag))
        return 1;
    if (!ruby_is_callee(walk, tag))
        return loop_ends_if(!interleave_keep_native(walk));
    walk->interpreted.native_next++;
    return 1;
}

/* After a marked frame. A sample can find that before its loop has begun, and then leaves it out;
 * or the loop after the frame has ended. False once the stack is full. */
SUBPROGRAM int ruby_place(struct walk *walk) {
    if (!walk)
        return false;
    struct ruby_walk *ruby = ruby_of(walk);
    struct walk *context = walk;
    if (ruby->surplus > 0) {
        ruby->surplus--;
        /* Without any loops, the frames are all placed together in the end. */
        if (ruby->loop_ip && walk->interpreted.staged_count == 1)
            walk->interpreted.staged_count = 0;
        return true;
    }
    __u64 tag = ruby_take_loop(walk);
    if (!tag)
        return true;
    bpf_loop(USER_FRAMES_MAX, ruby_approach_loop, &context, 0);
    return interleave_place(walk, tag);
}

/* Frames that no loop runs, such as the C methods with which a fiber starts, go under the root. */
INLINE bool ruby_place_rest(struct walk *walk) {
    if (walk->interpreted.staged_count && interleave_place(walk, ruby_of(walk)->root_tag))
        walk->interpreted.native_next--;
    return false;
}

/* The wait is Ruby's own only if Ruby has called the leaf's library itself. */
SUBPROGRAM int ruby_mark_lock(struct walk *walk) {
    if (!walk)
        return 0;
    const struct interpreted_walk *state = &walk->interpreted;
    __u64 library = state->native[0] >> FRAME_OFFSET_BITS;
    for (__u64 i = 1; i < RUBY_LIBRARY_FRAMES_MAX && i < state->native_count; i++) {
        __u64 file = state->native[i] >> FRAME_OFFSET_BITS;
        if (library == state->file_id || !interleave_keep_native(walk))
            return 0;
        if (file != library)
            return file == state->file_id && walk_push(walk, FRAME_GVL);
    }
    return 0;
}

/* Take one frame. False when the walk has ended. */
INLINE bool ruby_step(struct walk *walk) {
    struct ruby_walk *ruby = ruby_of(walk);
    if (ruby->awaits_lock)
        ruby_mark_lock(walk);
    ruby->awaits_lock = false;
    if (!ruby->frames_left--)
        return ruby_place_rest(walk);
    __u64 frame = ruby->frame;
    ruby->frame += ruby_layout_of(walk)->frame_bytes;
    if (!walk_read(walk, frame + RUBY_FRAME_PC))
        return interleave_abort(walk, WALK_UNREADABLE);
    __u64 pc = walk->word, code = ruby_stack_word(walk, frame + RUBY_FRAME_CODE);

    walk->unreadable = false;
    __u64 environment = ruby_stack_word(walk, frame + RUBY_FRAME_ENVIRONMENT);
    __u64 flags = ruby_environment(walk, environment);
    if (RUBY_FRAME_KIND(flags) == RUBY_C_METHOD && ruby->symbols)
        return ruby_stage(walk, ruby_describe_c_method(walk));
    if (!ruby_runs_code(flags))
        return true;
    __u64 own = flags ? ruby_recall_code(walk, code, pc) : code_frame(0, 0);
    if (!own) {
        ruby_environment(walk, environment);
        own = ruby_describe_code(walk, code, pc);
    }
    return ruby_stage(walk, own) && (!ruby_begins_loop(flags, pc) || ruby_place(walk));
}
