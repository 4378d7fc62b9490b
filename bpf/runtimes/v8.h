/* The walker for V8. All of its code keeps a frame pointer, and the frame of a JavaScript function
 * holds that function, in every tier. The collector moves functions, so they are named at once. */
#pragma once

#include "bpf/runtimes/v8_text.h"

/* Below the frame pointer. In any other frame, the context's place holds an even number. */
#define V8_FRAME_CONTEXT 8
#define V8_FRAME_FUNCTION 16

#define V8_SCRIPT_NAME 16
#define V8_SCRIPT_ID 64
#define V8_DEBUG_SCRIPT 24
#define V8_SCOPE_SLOT(number) (8 + 8 * (number))
#define V8_SCOPE_VARIABLE_COUNT 2
#define V8_SCOPE_START 3 /* unless the variables are there, and it follows the names */
/* The names of so many variables are in a table, and take one slot. */
#define V8_SCOPE_MANY_VARIABLES 75

INLINE const struct v8_layout *v8_layout_of(struct walk *walk) {
    return (void *)walk->generated.entry.layout;
}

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
SUBPROGRAM int v8_describe(struct walk *walk, __u64 scope, __u64 script) {
    if (!walk)
        return 0;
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
    return 0;
}

/* False if it is no function. The cache needs no witness: its key has the script's number and the
 * function's number in that script, which follows the flags. */
INLINE bool v8_push_function(struct walk *walk, __u64 function) {
    if (!V8_IS_POINTER(function))
        return false;
    const struct v8_layout *layout = v8_layout_of(walk);
    walk->unreadable = false;
    __u64 shared = v8_member(walk, function, layout->function_shared);
    __u64 scope = v8_member(walk, shared, layout->shared_name);
    __u64 script = v8_member(walk, shared, layout->shared_script);
    __u64 number = walk_peek(walk, shared - 1 + layout->shared_flags + 4, 4);
    __u64 script_key =
        hash_mix(hash_mix(walk->process, script), v8_member(walk, script, V8_SCRIPT_ID));
    if (walk->unreadable)
        return false;
    if (frames_recall(walk, hash_mix(hash_mix(hash_mix(script_key, shared), scope), number)))
        return true;
    __u32 type = v8_type(walk, function);
    if (type < layout->first_function_type || type > layout->last_function_type ||
        v8_type(walk, shared) != layout->shared_type)
        return false;
    v8_of(walk)->script_key = script_key;
    v8_describe(walk, scope, script);
    frames_push(walk, CODE_POSITION_UNKNOWN);
    frames_remember(walk);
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
