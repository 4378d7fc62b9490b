/* What the CPython walker and daemon/runtimes/python.c agree on. */
#pragma once

#include "bpf/abi/runtimes.h"

/* Offsets in bytes, after the structures and members in CPython's headers. */
struct python_layout {
    __u16 thread_id;
    __u16 thread_frame; /* its current frame, or its _PyCFrame */
    __u16 frame_previous, frame_code, frame_instruction;
    __u16 frame_entry; /* the byte that marks where C called the interpreter */
    __u16 code_name, code_file, code_lines, code_first_line, code_instructions;
    __u16 string_length, string_state, string_ascii_text;
    __u16 bytes_size, bytes_text;

    __u16 has_cframe, cframe_frame, cframe_previous;
    /* From 3.12 on, an entry from C is a frame of its own on the C stack, whose `owner` is at least
     * this. Before 3.12 this is 0, and an entry is a flag on the function's frame. */
    __u16 entry_owner;
};

/* A code object's description is a word with its first line, and then its qualified name, its file
 * and its line table, each as a text. */
#define PYTHON_LINES_BYTES_MAX 4096

_Static_assert(sizeof(struct python_layout) <= sizeof(((struct runtime_entry *)0)->layout),
               "the layout fits a build's entry");
_Static_assert(4 + (2 * CODE_TEXT_BYTES_MAX + PYTHON_LINES_BYTES_MAX) / 8 <= CODE_WORDS_MAX,
               "a description fits its event");
