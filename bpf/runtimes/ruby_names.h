/* Describes the function of a Ruby frame, and finds its line. All is read with a sample, since
 * the collector frees and moves code, classes and strings. A read that fails sets walk->unreadable.
 */
#pragma once

#include "bpf/abi/ruby.h"
#include "bpf/runtimes/code.h"

/* An object's first word has its flags. */
#define RUBY_OBJECT_BYTES 40
#define RUBY_TYPE(flags) ((flags)&0x1f)
#define RUBY_CLASS 2
#define RUBY_MODULE 3
#define RUBY_STRING 5
#define RUBY_ARRAY 7
#define RUBY_INTERNAL_TYPE(flags) ((flags)&0xf01f)
#define RUBY_SPECIAL_VARIABLES 0x201a
#define RUBY_METHOD_ENTRY 0x601a

#define RUBY_STRING_IS_APART 0x2000
#define RUBY_SHORT_STRING_BYTES(flags) ((flags) >> 14 & 31)
#define RUBY_STRING_LENGTH 16
#define RUBY_STRING_TEXT 24
#define RUBY_ARRAY_IS_EMBEDDED 0x2000
#define RUBY_ARRAY_EMBEDDED_ITEMS 16
#define RUBY_ARRAY_ITEMS 32

#define RUBY_CODE_BODY 16
#define RUBY_BODY_INSTRUCTIONS 8
#define RUBY_BODY_PATH 64
#define RUBY_BODY_LABEL 80
#define RUBY_BODY_FIRST_LINE 88
#define RUBY_BODY_LOCATION_BYTES 48 /* from the path to the columns */
#define RUBY_BODY_BYTES 152         /* as far as it is needed */
#define RUBY_LINES_ENTRIES 0
#define RUBY_LINES_COUNT 16
#define RUBY_LINES_RANKS 24
#define RUBY_LINE_ENTRY_BYTES 12

#define RUBY_METHOD_DEFINITION 16
#define RUBY_METHOD_OWNER 32
#define RUBY_DEFINITION_ID 32
#define RUBY_SPECIAL_VARIABLES_METHOD 8

#define RUBY_CLASS_EXTENSION 24
#define RUBY_EXTENSION_TABLE 8
#define RUBY_CLASS_VARIABLES 32
#define RUBY_CLASS_PATH 152
#define RUBY_TABLE_ENTRIES 48
#define RUBY_TABLE_COUNT 16
#define RUBY_TABLE_ENTRIES_SEARCHED 4

#define RUBY_ID_IS_INTERNAL(id) (((id)&0xf) == 1) /* no @ or $, and no capital */
#define RUBY_ID_SERIAL_SHIFT 4
#define RUBY_SYMBOLS_IN_ARRAY 512

/* Objects are in pages that the collector has mapped. A read that faults costs as much as ten. */
#define RUBY_LOWEST_OBJECT (1ULL << 24)

INLINE const struct ruby_layout *ruby_layout_of(struct walk *walk) {
    return (void *)walk->interpreted.entry.layout;
}

INLINE __u64 ruby_word(struct walk *walk, __u64 address) {
    return walk_peek(walk, address, 8);
}

/* A word of what walk_copy() has read. */
INLINE __u64 ruby_copied(const struct walk *walk, __u64 offset) {
    __u64 index = offset / 8;
    OPAQUE(index);
    return ((const __u64 *)walk->copied)[index % (sizeof(walk->copied) / 8)];
}

/* Copy an object's first five words, which all have, and return its flags; 0 for other values. */
INLINE __u64 ruby_object(struct walk *walk, __u64 value) {
    if (value % 8 || value < RUBY_LOWEST_OBJECT || !walk_copy(walk, value, RUBY_OBJECT_BYTES))
        return 0;
    return ruby_copied(walk, 0);
}

/* 0 if that is no array. */
SUBPROGRAM __u64 ruby_array_item(struct walk *walk, __u64 array, __u64 index) {
    if (!walk)
        return 0;
    __u64 flags = ruby_object(walk, array);
    if (RUBY_TYPE(flags) != RUBY_ARRAY)
        return 0;
    __u64 items = flags & RUBY_ARRAY_IS_EMBEDDED ? array + RUBY_ARRAY_EMBEDDED_ITEMS
                                                 : ruby_copied(walk, RUBY_ARRAY_ITEMS);
    return ruby_word(walk, items + 8 * index);
}

/* An array stands for its first item, as in a path that has a real path beside it. Anything else
 * adds an empty text, and returns false. */
SUBPROGRAM int ruby_add_string(struct walk *walk, __u64 string) {
    if (!walk)
        return false;
    __u64 flags = ruby_object(walk, string);
    if (RUBY_TYPE(flags) == RUBY_ARRAY) {
        string = ruby_array_item(walk, string, 0);
        flags = ruby_object(walk, string);
    }
    if (RUBY_TYPE(flags) != RUBY_STRING) {
        code_add(walk, 0);
        return false;
    }
    __u64 bytes = ruby_copied(walk, RUBY_STRING_LENGTH), text = string + RUBY_STRING_TEXT;
    if (flags & RUBY_STRING_IS_APART) {
        text = ruby_copied(walk, RUBY_STRING_TEXT);
    } else if (ruby_layout_of(walk)->has_short_strings) {
        bytes = RUBY_SHORT_STRING_BYTES(flags);
        text = string + RUBY_STRING_LENGTH;
    }
    __u64 kept = min_u64(bytes, CODE_TEXT_BYTES_MAX);
    code_add_text(walk, text + bytes - kept, kept, 1);
    return true;
}

/* The string of an id. `symbols` is an array of arrays, in which each has its string and symbol. */
SUBPROGRAM __u64 ruby_id_string(struct walk *walk, __u64 symbols, __u64 id) {
    if (!walk)
        return 0;
    __u64 serial = id > ruby_layout_of(walk)->last_operator_id ? id >> RUBY_ID_SERIAL_SHIFT : id;
    __u64 part = ruby_array_item(walk, symbols, serial / RUBY_SYMBOLS_IN_ARRAY);
    return ruby_array_item(walk, part, serial % RUBY_SYMBOLS_IN_ARRAY * 2);
}

/* Classes */

/* The value of an entry in a table of instance variables, if Ruby itself put it there and it is a
 * string, a class or a module. An entry is a hash, a key and a value. */
INLINE __u64 ruby_internal_variable(struct walk *walk, __u64 entry) {
    if (!walk_copy(walk, entry, 24) || !RUBY_ID_IS_INTERNAL(ruby_copied(walk, 8)))
        return 0;
    __u64 value = ruby_copied(walk, 16), type = RUBY_TYPE(ruby_object(walk, value));
    return type == RUBY_STRING || type == RUBY_CLASS || type == RUBY_MODULE ? value : 0;
}

/* A class's name or, given the offset of that member, what a singleton class belongs to. */
SUBPROGRAM __u64 ruby_class_identity(struct walk *walk, __u64 class, __u64 member) {
    if (!walk)
        return 0;
    if (ruby_layout_of(walk)->class_names == RUBY_NAMES_IN_MEMBERS)
        return ruby_word(walk, class + member);
    if (ruby_layout_of(walk)->class_names == RUBY_NAMES_IN_VARIABLES) {
        __u64 variables = ruby_word(walk, class + RUBY_CLASS_VARIABLES);
        return variables ? ruby_word(walk, variables) : 0;
    }
    __u64 table =
        ruby_word(walk, ruby_word(walk, class + RUBY_CLASS_EXTENSION) + RUBY_EXTENSION_TABLE);
    if (!table || !walk_copy(walk, table, RUBY_TABLE_ENTRIES + 8))
        return 0;
    __u64 entry = ruby_copied(walk, RUBY_TABLE_ENTRIES), value = 0;
    __u64 count = ruby_copied(walk, RUBY_TABLE_COUNT);
    for (__u64 i = 0; i < RUBY_TABLE_ENTRIES_SEARCHED && i < count && !value; i++)
        value = ruby_internal_variable(walk, entry + 24 * i);
    return value;
}

/* The name of a class, plus 1 if that is the one which the given singleton class belongs to. */
SUBPROGRAM __u64 ruby_class_name(struct walk *walk, __u64 class) {
    if (!walk)
        return 0;
    const struct ruby_layout *layout = ruby_layout_of(walk);
    __u64 flags = ruby_object(walk, class);
    bool is_singleton = RUBY_TYPE(flags) == RUBY_CLASS && flags & layout->singleton_flag;
    if (is_singleton) {
        class = ruby_class_identity(walk, class, layout->class_attached);
        flags = ruby_object(walk, class);
    }
    if (RUBY_TYPE(flags) != RUBY_CLASS && RUBY_TYPE(flags) != RUBY_MODULE)
        return 0;
    __u64 name = ruby_class_identity(walk, class, RUBY_CLASS_PATH);
    return name % 8 ? 0 : name + is_singleton;
}

/* Lines */

/* A function has an entry for each run of instructions, and a bit vector with the starts of the
 * runs, which has its ranks worked out: in full for the first positions, and after those for each
 * block and each word. */
#define RUBY_RANKS_IN_FULL 54
#define RUBY_RANKS_IN_WORD 9
#define RUBY_RANK_BLOCK_BITS 512
#define RUBY_RANK_BLOCK_BYTES 80

/* How many runs start at or before a position. */
SUBPROGRAM __u64 ruby_rank(struct walk *walk, __u64 ranks, __u64 position) {
    if (!walk)
        return 0;
    if (position < RUBY_RANKS_IN_FULL) {
        __u64 word = ruby_word(walk, ranks + position / RUBY_RANKS_IN_WORD * 8);
        return word >> (position % RUBY_RANKS_IN_WORD * 7) & 0x7f;
    }
    position -= RUBY_RANKS_IN_FULL;
    __u64 block = ranks + RUBY_RANKS_IN_FULL / RUBY_RANKS_IN_WORD * 8ULL +
                  position / RUBY_RANK_BLOCK_BITS * RUBY_RANK_BLOCK_BYTES;
    if (!walk_copy(walk, block, RUBY_RANK_BLOCK_BYTES))
        return 0;
    __u64 word = position % RUBY_RANK_BLOCK_BITS / 64;
    __u64 before = word ? ruby_copied(walk, 8) >> (9 * (word - 1)) & 0x1ff : 0;
    return (__u32)ruby_copied(walk, 0) + before +
           __builtin_popcountll(ruby_copied(walk, 16 + 8 * word) << (63 - position % 64));
}

/* Of the body that has just been copied. */
INLINE __u32 ruby_first_line(struct walk *walk) {
    __u32 line = ruby_copied(walk, RUBY_BODY_FIRST_LINE);
    return ruby_layout_of(walk)->has_tagged_line ? line >> 1 : line;
}

/* The line of the instruction before `pc`, in the body that has just been copied, as a position
 * from the function's first. Compiled code leaves `pc` unset until it makes a call. */
SUBPROGRAM __u64 ruby_position(struct walk *walk, __u64 pc) {
    if (!walk)
        return 0;
    __u64 lines = ruby_layout_of(walk)->body_lines;
    __u64 next = (pc - ruby_copied(walk, RUBY_BODY_INSTRUCTIONS)) / 8;
    if (next > ruby_copied(walk, 0) >> 32)
        return 0;
    __u32 first = ruby_first_line(walk);
    __u64 entries = ruby_copied(walk, lines + RUBY_LINES_ENTRIES);
    __u64 rank = (__u32)ruby_copied(walk, lines + RUBY_LINES_COUNT);
    if (rank > 1)
        rank = ruby_rank(walk, ruby_copied(walk, lines + RUBY_LINES_RANKS), next - (next > 0));
    return rank ? walk_peek(walk, entries + (rank - 1) * RUBY_LINE_ENTRY_BYTES, 4) - first : 0;
}
