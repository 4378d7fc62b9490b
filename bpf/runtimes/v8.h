/* The walker for V8. All of its code keeps a frame pointer, and the frame of a JavaScript function
 * holds that function, in every tier. The collector moves functions, so they are named at once. */
#pragma once

#include "bpf/runtimes/v8_inlining.h"

/* Below the frame pointer. In any other frame, the context's place holds an even number. */
#define V8_FRAME_CONTEXT 8
#define V8_FRAME_FUNCTION 16

#define V8_INLINED_MAX 32

#define V8_SCRIPT_NAME 16
#define V8_SCRIPT_ID 64
#define V8_DEBUG_SCRIPT 24
#define V8_SCOPE_SLOT(number) (8 + 8 * (number))
#define V8_SCOPE_VARIABLE_COUNT 2
#define V8_SCOPE_START 3 /* unless the variables are there, and it follows the names */
/* The names of so many variables are in a table, and take one slot. */
#define V8_SCOPE_MANY_VARIABLES 75

/* The offset of the function's name in its scope. Two slots on is the name that the parser
 * inferred, except at a script's top level. */
INLINE __u64 v8_scope_name(struct walk *walk, __u64 scope) {
    __u64 count = v8_member(walk, scope, V8_SCOPE_SLOT(V8_SCOPE_VARIABLE_COUNT)) >> 32;
    return V8_SCOPE_SLOT(v8_layout_of(walk)->scope_variables + count +
                         (count < V8_SCOPE_MANY_VARIABLES ? count : 1));
}

/* Where the function begins in its script. */
SUBPROGRAM __u64 v8_scope_start(struct walk *walk, __u64 scope, __u64 name_at) {
    if (!walk)
        return 0;
    if (v8_layout_of(walk)->scope_variables > V8_SCOPE_START)
        return v8_member(walk, scope, V8_SCOPE_SLOT(V8_SCOPE_START)) >> 32;
    __u64 next = v8_member(walk, scope, name_at + 16);
    return (V8_IS_POINTER(next) ? v8_member(walk, scope, name_at + 24) : next) >> 32;
}

/* A builtin has a name where others have their scope, and no script. */
INLINE void v8_describe(struct walk *walk, __u64 scope, __u64 script) {
    const struct v8_layout *layout = v8_layout_of(walk);
    if (v8_type(walk, script) == layout->debug_type)
        script = v8_member(walk, script, V8_DEBUG_SCRIPT);
    bool has_script = v8_type(walk, script) == layout->script_type;
    __u64 name_at = v8_type(walk, scope) == layout->scope_type ? v8_scope_name(walk, scope) : 0;
    code_begin(walk, WALKER_V8);
    code_add(walk, has_script && name_at
                       ? v8_find_line(walk, script, v8_scope_start(walk, scope, name_at))
                       : 0);
    if (!v8_add_string(walk, name_at ? v8_member(walk, scope, name_at) : scope) && name_at)
        v8_add_string(walk, v8_member(walk, scope, name_at + 16));
    code_add(walk, 0);
    if (has_script)
        v8_add_string(walk, v8_member(walk, script, V8_SCRIPT_NAME));
}

/* Of what all closures of a function share. The cache needs no witness for this: it has the
 * script's number, and the function's number in that script, which follows the flags. */
SUBPROGRAM __u64 v8_key(struct walk *walk, __u64 shared) {
    if (!walk)
        return 0;
    const struct v8_layout *layout = v8_layout_of(walk);
    walk->unreadable = false;
    __u64 script = v8_member(walk, shared, layout->shared_script);
    __u64 key = v8_of(walk)->script_key =
        hash_mix(hash_mix(walk->process, script), v8_member(walk, script, V8_SCRIPT_ID));
    key = hash_mix(hash_mix(key, shared), v8_member(walk, shared, layout->shared_name));
    key = hash_mix(key, walk_peek(walk, shared - 1 + layout->shared_flags + 4, 4));
    return walk->unreadable ? 0 : key;
}

/* False if it is no function's. */
SUBPROGRAM int v8_push_shared(struct walk *walk, __u64 shared) {
    __u64 key = walk ? v8_key(walk, shared) : 0;
    if (!walk || !key)
        return false;
    if (frames_recall(walk, key))
        return true;
    const struct v8_layout *layout = v8_layout_of(walk);
    if (v8_type(walk, shared) != layout->shared_type)
        return false;
    v8_describe(walk, v8_member(walk, shared, layout->shared_name),
                v8_member(walk, shared, layout->shared_script));
    frames_push(walk, CODE_POSITION_UNKNOWN);
    v8_of(walk)->is_incomplete |= walk->generated.is_incomplete;
    frames_remember(walk);
    return true;
}

/* Keep the frames that have been pushed for an address in compiled code. The witness is the address
 * of its Code, which is new for each compilation. */
SUBPROGRAM int v8_remember_frames(struct walk *walk) {
    if (!walk)
        return 0;
    const struct v8_walk *v8 = v8_of(walk);
    struct cached_frames *cached = &walk->generated.cached;
    frames_begin(walk, v8->frame_key);
    __u64 count = cached->count = walk->stack.depth - v8->first_frame;
    cached->witnesses[0] = v8->header ? v8->header + V8_HEADER_CODE : 0;
    OPAQUE(count);
    if (!v8->is_incomplete && count <= CACHED_FRAMES && walk->stack.depth < USER_FRAMES_MAX &&
        !bpf_probe_read_kernel(
            cached->frames, 8 * count,
            (const void *)(address_of(walk->stack.frames) + 8 * v8->first_frame)))
        frames_remember(walk);
    return 0;
}

/* The address in compiled code that the frame is at, or 0 if it is interpreted. A builtin without a
 * frame usually has its return address on top of the stack. */
SUBPROGRAM __u64 v8_compiled_address(struct walk *walk) {
    if (!walk || !v8_layout_of(walk)->header_type)
        return 0;
    const struct mapping *mapping = &walk->mapping;
    if (!mapping->has_file)
        return walk->ip - !walk->interrupted;
    if (!walk->interrupted || !walk_read(walk, walk->registers[REGISTER_SP]) ||
        walk->word - mapping->start < mapping->end - mapping->start)
        return 0;
    __u64 address = walk->word;
    return call_before(walk_peek(walk, address - 8, 8), address, true) ? address - 1 : 0;
}

/* Push a function and those inlined in it. False if it is none. */
INLINE bool v8_push_function(struct walk *walk, __u64 function) {
    struct v8_walk *v8 = v8_of(walk);
    __u64 shared = V8_IS_POINTER(function)
                       ? v8_member(walk, function, v8_layout_of(walk)->function_shared)
                       : 0;
    __u64 address = shared ? v8_compiled_address(walk) : 0;
    v8->position = v8->frame_key = 0;
    if (address) {
        v8->frame_key = hash_mix(v8_key(walk, shared) + frames_epoch(address), address);
        if (frames_recall(walk, v8->frame_key))
            return true;
        v8->first_frame = walk->stack.depth;
        v8_find_position(walk, address, shared);
        v8->is_incomplete = walk->unreadable;
    }
    for (int i = 0; i < V8_INLINED_MAX && V8_POSITION_CALL(v8->position); i++)
        if (!v8_push_shared(walk, v8_next_inlined(walk, shared)))
            v8->is_incomplete = true;
    if (!v8_push_shared(walk, shared))
        return false;
    if (v8->frame_key &&
        (!walk->interrupted || walk->mapping.has_file)) /* leaves seldom come again */
        v8_remember_frames(walk);
    return true;
}

INLINE bool v8_push_regexp(struct walk *walk) {
    frames_begin(walk, 0);
    code_begin(walk, WALKER_V8);
    code_add(walk, V8_LINE_OF_REGEXP);
    frames_push(walk, CODE_POSITION_UNKNOWN);
    return true;
}

/* Record the function that walk->frame runs, or else that frame, and move to its caller. Builtins
 * without a frame, such as the handlers of bytecodes, count as the function that runs them. So does
 * a function that has yet to make its frame, or has popped it. */
SUBPROGRAM int v8_step(struct walk *walk) {
    if (!walk)
        return false;
    bool is_recorded = false;
    walk->guessed = true;
    int depth = walk_depth_outside_frame(walk);
    if (depth)
        return walk_by_depth(walk, depth);

    __u64 bp = walk->registers[REGISTER_BP], built = bp - walk->registers[REGISTER_SP];
    bool has_frame = walk->known >> REGISTER_BP & 1 && built <= FRAME_BYTES_MAX;
    if (has_frame && built < V8_FRAME_FUNCTION) {
        is_recorded = walk->interrupted;
    } else if (has_frame && walk_read(walk, bp - V8_FRAME_CONTEXT)) {
        __u64 marker = walk->word;
        if (V8_IS_POINTER(marker) && walk_read_near(walk, bp - V8_FRAME_FUNCTION))
            is_recorded = v8_push_function(walk, walk->word);
        else if (marker && marker == v8_layout_of(walk)->regexp_marker)
            is_recorded = v8_push_regexp(walk);
    }
    if (!is_recorded)
        walk_keep_frame(walk);
    return walk_leave_by_frame_pointer(walk);
}
