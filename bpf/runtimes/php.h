/* The walker for PHP 8.1 to 8.5. A process runs PHP on one thread, and a global variable points at
 * its innermost frame.
 *
 * PHP marks each frame that C has called, but keeps no record of that call on the native stack. So
 * the native frames that make such calls, the "entries", are found by their functions, and paired
 * with the marked frames in order. */
#pragma once

#include "bpf/abi/php.h"
#include "bpf/runtimes/interleave.h"

/* Offsets that all those versions share, after the structures in PHP's headers. */
#define PHP_FRAME_OPCODE 0
#define PHP_FRAME_FUNCTION 24
#define PHP_FRAME_THIS 32
#define PHP_FRAME_FLAGS 40
#define PHP_FRAME_PREVIOUS 48
#define PHP_CLASS_NAME 8
#define PHP_STRING_LENGTH 16
#define PHP_STRING_TEXT 24
#define PHP_OPCODE_LINE 24
#define PHP_OPCODE_BYTES 32
#define PHP_GENERATOR_FRAME 56
#define PHP_GENERATOR_DELEGATE 152 /* node.parent: the generator that it yields from */

#define PHP_CALLED_FROM_C (1 << 17) /* ZEND_CALL_TOP */
#define PHP_THIS_IS_OBJECT(flags) (((flags)&0xff) == 8)
#define PHP_BUILTIN 1 /* ZEND_INTERNAL_FUNCTION */

#define PHP_DELEGATORS_MAX 32

/* How every zend_function starts. */
struct php_function {
    __u8 type;
    __u64 name, class;
};

struct php_walk {
    __u64 frame;
    __u64 function, code_id; /* of the last frame */
    __u64 opcodes, opcode_bytes;
    __u32 first_line;
    __u32 unpaired;   /* entries, from the leaf on, that have no marked frame */
    __u32 delegators; /* that have yet to be staged for `frame` */
    bool is_in_entry; /* the native frames have passed the interpreter, and not yet its caller */
    bool is_leaf;
};

_Static_assert(sizeof(struct php_walk) <= sizeof(((struct interpreted_walk *)0)->walker_state),
               "the walker's state fits");

INLINE struct php_walk *php_of(struct walk *walk) {
    return (void *)walk->interpreted.walker_state;
}

INLINE const struct php_layout *php_layout_of(const struct runtime_entry *entry) {
    return (void *)entry->layout;
}

/* Frames lie side by side, so they are read by the block. Zero if that fails. */
INLINE __u64 php_frame_word(struct walk *walk, __u64 frame, __u64 offset) {
    return walk_read_near(walk, frame + offset) ? walk->word : 0;
}

/* Native frames */

/* The JIT compiler's code is entered by a jump, so its frame is the interpreter's: have the next
 * step take it for that. Its memory is shared between workers, unlike that of PCRE's compiler. */
INLINE bool php_adopt_jit_frame(struct walk *walk) {
    const struct runtime_entry *entry = &walk->generated.entry;
    if (entry->walker != WALKER_PHP || !walk->mapping.is_shared || !php_layout_of(entry)->jit_host)
        return false;
    walk->ip = entry->base + php_layout_of(entry)->jit_host;
    return true;
}

enum php_role {
    PHP_NO_ENTRY,
    PHP_INTERPRETER,
    PHP_CALLER
};

/* For each native frame in turn, from the leaf. An entry is the interpreter, or else its caller:
 * that may have called a builtin, or the interpreter's cold part, which has no symbol. */
SUBPROGRAM int php_role_of(struct walk *walk, __u64 frame) {
    if (!walk || frame >> FRAME_OFFSET_BITS != walk->interpreted.file_id)
        return PHP_NO_ENTRY;
    const struct php_layout *layout = php_layout_of(&walk->interpreted.entry);
    struct php_walk *php = php_of(walk);
    __u64 offset = frame_file_offset(frame);
    if (offset - layout->interpreter.start < layout->interpreter.bytes) {
        php->is_in_entry = true;
        return PHP_INTERPRETER;
    }
    for (int i = 0; i < PHP_CALLERS; i++)
        if (offset - layout->callers[i].start < layout->callers[i].bytes) {
            bool is_counted = php->is_in_entry;
            php->is_in_entry = false;
            return is_counted ? PHP_NO_ENTRY : PHP_CALLER;
        }
    return PHP_NO_ENTRY;
}

/* Move the next native frame to the stack, and if it is the entry that is due, the staged frames
 * too. They replace the interpreter. False once they have been placed. */
SUBPROGRAM int php_place_step(struct walk *walk) {
    if (!walk)
        return false;
    struct interpreted_walk *state = &walk->interpreted;
    struct php_walk *php = php_of(walk);
    __u64 next = state->native_next;
    OPAQUE(next);
    if (next >= state->native_count || next >= USER_FRAMES_MAX) {
        /* A fiber's native stack is whole without those of the frames that resumed it. */
        if (walk->stack.end == WALK_WHOLE || !walk->stack.depth)
            interleave_flush(walk);
        else
            interleave_place(walk, 0);
        return false;
    }
    int role = php_role_of(walk, state->native[next]);
    if (role == PHP_NO_ENTRY || php->unpaired) {
        php->unpaired -= role != PHP_NO_ENTRY;
        return interleave_keep_native(walk);
    }
    interleave_flush(walk);
    if (role == PHP_INTERPRETER)
        state->native_next++;
    else
        interleave_keep_native(walk);
    return false;
}

/* False once the stack is full. */
SUBPROGRAM int php_place(struct walk *walk) {
    if (!walk)
        return false;
    for (int i = 0; i <= USER_FRAMES_MAX && php_place_step(walk); i++)
        ;
    return !walk->interpreted.staged_count;
}

/* Pair off one entry if php->frame is marked, and move to its caller. False at the end. */
SUBPROGRAM int php_pair_step(struct walk *walk) {
    if (!walk)
        return false;
    struct php_walk *php = php_of(walk);
    __u64 frame = php->frame;
    if (!frame || !php->unpaired)
        return false;
    __u64 function = php_frame_word(walk, frame, PHP_FRAME_FUNCTION);
    __u64 flags = php_frame_word(walk, frame, PHP_FRAME_FLAGS);
    php->unpaired -= !!(flags & PHP_CALLED_FROM_C);
    php->frame = php_frame_word(walk, frame, PHP_FRAME_PREVIOUS);
    /* A fiber starts at a frame without flags or a name. Its resumer has another native stack. */
    return flags || !function ||
           walk_peek(walk, function + __builtin_offsetof(struct php_function, name), 8);
}

SUBPROGRAM int php_count_entry(struct walk *walk, __u64 index) {
    OPAQUE(index);
    if (!walk || index >= walk->stack.depth || index >= USER_FRAMES_MAX)
        return false;
    php_of(walk)->unpaired += php_role_of(walk, walk->stack.frames[index]) != PHP_NO_ENTRY;
    return true;
}

/* An entry is on the native stack a little longer than its frame is on PHP's, and with short
 * callbacks many samples fall in between. Those entries are the innermost. */
SUBPROGRAM int php_count_unpaired(struct walk *walk) {
    if (!walk)
        return 0;
    struct php_walk *php = php_of(walk);
    __u64 leaf = php->frame;
    for (int i = 0; php_pair_step(walk); i++)
        if (i == USER_FRAMES_MAX) {
            php->unpaired = 0;
            break;
        }
    php->frame = leaf;
    return 0;
}

SUBPROGRAM int php_begin(struct walk *walk) {
    if (!walk)
        return false;
    const struct interpreted_walk *state = &walk->interpreted;
    struct php_walk *php = php_of(walk);
    __u64 frame =
        walk_peek(walk, state->file_base + php_layout_of(&state->entry)->current_frame, 8);
    if (!frame)
        return false;
    *php = (struct php_walk){.frame = frame, .is_leaf = true};
    for (__u64 i = 0; i < USER_FRAMES_MAX && php_count_entry(walk, i); i++)
        ;
    php->is_in_entry = false;
    if (php->unpaired > 1) {
        php_count_unpaired(walk);
        return true;
    }
    if (php->unpaired) {
        php->unpaired = 0;
        return true;
    }
    /* The frames are not those of a thread that an extension has started. */
    struct task_struct *task = (void *)walk->task;
    if (walk->stack.end == WALK_WHOLE || BPF_CORE_READ(task, pid) != BPF_CORE_READ(task, tgid))
        return false;
    /* A compiled regular expression has no name and no way out, so it counts as its builtin. */
    if (walk->stack.depth == 1 && frame_tag(walk->stack.frames[0]) == TAG_JIT)
        walk->stack.depth = walk->stack.process = 0;
    return true;
}

/* Functions */

/* A string that is NULL is empty. */
SUBPROGRAM int php_add_string(struct walk *walk, __u64 string) {
    if (!walk)
        return 0;
    __u64 length = string ? walk_peek(walk, string + PHP_STRING_LENGTH, 8) : 0;
    __u64 bytes = min_u64(length, CODE_TEXT_BYTES_MAX);
    return code_add_text(walk, string + PHP_STRING_TEXT + length - bytes, bytes, 1);
}

INLINE __u64 php_copied(const struct walk *walk, __u64 offset, __u64 bytes) {
    __u64 word = ((const __u64 *)walk->copied)[offset / 8 % (sizeof(walk->copied) / 8)];
    return bytes == 8 ? word : (__u32)(word >> offset % 8 * 8);
}

/* Fill in what php_walk has of a function. Without opcache, every request compiles its functions to
 * the same addresses, so the names are read each time. False for the engine's own placeholders,
 * which are builtins without a name. */
SUBPROGRAM int php_describe(struct walk *walk, __u64 function) {
    if (!walk)
        return false;
    const struct php_function_layout *layout = &php_layout_of(&walk->interpreted.entry)->function;
    const struct php_function *head = (void *)walk->copied;
    struct php_walk *php = php_of(walk);
    php->function = php->code_id = php->opcode_bytes = php->first_line = 0;
    walk->unreadable = false;
    if (!walk_copy(walk, function, sizeof(*head)))
        return true;
    if (head->type == PHP_BUILTIN && !head->name)
        return false;

    __u64 name = head->name, class = head->class, file = 0;
    if (head->type != PHP_BUILTIN && walk_copy(walk, function, layout->first_line + 4ULL)) {
        file = php_copied(walk, layout->file, 8);
        php->first_line = php_copied(walk, layout->first_line, 4);
        php->opcodes = php_copied(walk, layout->opcodes, 8);
        php->opcode_bytes = PHP_OPCODE_BYTES * php_copied(walk, layout->opcode_count, 4);
    }
    code_begin(walk, WALKER_PHP);
    code_add(walk, php->first_line);
    /* A file that a method includes has that method's class. */
    php_add_string(walk, class && name ? walk_peek(walk, class + PHP_CLASS_NAME, 8) : 0);
    php_add_string(walk, name);
    php_add_string(walk, file);
    php->function = function;
    php->code_id = walk->unreadable ? 0 : code_finish(walk);
    return true;
}

/* The interpreter keeps its place in a register, and stores it only before it may call or throw.
 * Other code has other uses for that register, and compiled code may never have stored it. */
INLINE __u64 php_position(struct walk *walk, __u64 stored) {
    const struct php_walk *php = php_of(walk);
    __u64 held = registers_php_opcode(&walk->saved);
    __u64 opcode = php->is_leaf && held - php->opcodes < php->opcode_bytes ? held : stored;
    if (opcode - php->opcodes >= php->opcode_bytes)
        return CODE_POSITION_UNKNOWN;
    return walk_peek(walk, opcode + PHP_OPCODE_LINE, 4) - php->first_line;
}

/* Frames */

/* False when the walk has ended. */
SUBPROGRAM int php_stage(struct walk *walk, __u64 frame) {
    if (!walk)
        return false;
    struct php_walk *php = php_of(walk);
    __u64 opcode = php_frame_word(walk, frame, PHP_FRAME_OPCODE);
    __u64 function = php_frame_word(walk, frame, PHP_FRAME_FUNCTION);
    if (!function || (function != php->function && !php_describe(walk, function)))
        return true;
    __u64 position = php_position(walk, opcode);
    php->is_leaf = false;
    return interleave_stage(walk, php->code_id, position);
}

/* PHP resumes only the innermost generator of a chain of "yield from". One frame without a function
 * stands for the others, and has the outermost, from which they are linked inwards. This returns
 * the frame of the innermost that has yet to be staged. */
SUBPROGRAM __u64 php_next_delegator(struct walk *walk, __u64 generator) {
    if (!walk)
        return 0;
    struct php_walk *php = php_of(walk);
    __u64 limit = php->delegators ?: PHP_DELEGATORS_MAX, found = 0, count = 0;
    for (; count < PHP_DELEGATORS_MAX && count < limit; count++) {
        __u64 delegate = walk_peek(walk, generator + PHP_GENERATOR_DELEGATE, 8);
        if (!delegate)
            break;
        found = generator;
        generator = delegate;
    }
    php->delegators = count ? count - 1 : 0;
    return found ? walk_peek(walk, found + PHP_GENERATOR_FRAME, 8) : 0;
}

/* Take one frame. False when the walk has ended. */
INLINE bool php_step(struct walk *walk) {
    struct php_walk *php = php_of(walk);
    __u64 frame = php->frame;
    if (!frame)
        return false;
    if (!walk_read(walk, frame + PHP_FRAME_PREVIOUS))
        return interleave_abort(walk, WALK_UNREADABLE);
    __u64 previous = walk->word, flags = php_frame_word(walk, frame, PHP_FRAME_FLAGS);
    if (PHP_THIS_IS_OBJECT(flags) && !php_frame_word(walk, frame, PHP_FRAME_FUNCTION)) {
        frame = php_next_delegator(walk, php_frame_word(walk, frame, PHP_FRAME_THIS));
        flags = 0;
    }
    if (!php->delegators)
        php->frame = previous;
    return php_stage(walk, frame) && (!(flags & PHP_CALLED_FROM_C) || php_place(walk));
}
