/* The instructions of call frame information (DWARF 5, section 6.4.2), run to give rows. */
#pragma once

#include "indexer/rows.h"

/* Where the caller's value of one register is. */
struct cfi_saved {
    uint8_t place; /* enum unwind_place */
    bool undefined;
    int64_t offset;
};

enum cfi_column {
    COLUMN_IP,
    COLUMN_SP,
    COLUMN_BP,
    COLUMN_BX,
    COLUMN_OTHER, /* written, never read */
    COLUMN_COUNT,
};

struct cfi_state {
    uint8_t type; /* enum unwind_type */
    uint64_t cfa_register;
    uint64_t index_register;
    int64_t cfa_offset;
    int64_t cfa_addend;
    struct cfi_saved saved[COLUMN_COUNT];
};

/* A common information entry: what its FDEs share. */
struct cie {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_register;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool signal_frame;
    struct cfi_state initial;
};

/* Work out the entry's initial state. */
void cfi_run_cie(struct cie *cie, struct cursor instructions);
/* Add the region. From an instruction that cannot be read on, it is UNWIND_UNSUPPORTED. */
void cfi_run_fde(const struct cie *cie, struct cursor instructions, struct range code,
                 struct rows *rows);
