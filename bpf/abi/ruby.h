/* What the Ruby walker and daemon/runtimes/ruby.c agree on. */
#pragma once

#include "bpf/abi/runtimes.h"

/* Where a class keeps its name, and a singleton class the object that it belongs to. */
enum ruby_class_names {
    RUBY_NAMES_IN_TABLE,     /* among its instance variables, in a hash table */
    RUBY_NAMES_IN_VARIABLES, /* as the first of those, in an array */
    RUBY_NAMES_IN_MEMBERS,
};

/* What differs between versions. Offsets are in bytes, after the structures in Ruby's vm_core.h. */
struct ruby_layout {
    __u64 symbols; /* from the process's base: at or just before ruby_global_symbols; or 0 */
    __u16 frame_bytes;
    __u16 thread_context;
    __u16 thread_native; /* 0 where the thread itself has the id */
    __u16 thread_id;
    __u16 thread_blocking; /* blocking_region_buffer */
    __u16 body_lines;      /* insns_info */
    __u16 class_names;     /* enum ruby_class_names */
    __u16 class_attached;
    __u16 singleton_flag;
    __u16 nil, last_operator_id;
    __u16 has_short_strings; /* an embedded string has its length in its flags */
    __u16 has_tagged_line;   /* a function's first line is one of Ruby's integers */
    /* A thread that is woken sleeps on until it has the global lock, in the same wait. */
    __u16 wakes_in_turn;
};

/* A function's description is a word with its first line and, above that, this flag. Three texts in
 * UTF-8 follow: its label, its file and its class. A method that is written in C has no file. */
#define RUBY_SINGLETON_METHOD (1ULL << 32)

_Static_assert(sizeof(struct ruby_layout) <= sizeof(((struct runtime_entry *)0)->layout),
               "the layout fits a build's entry");
