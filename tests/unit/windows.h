/* Seeded windows, and a slow and plain way to sum them that shares no code with the merge. */
#pragma once

#include "base/table.h"
#include "client/query/reader.h"
#include "store/store.h"
#include "tests/support/random.h"

#define FIRST_WINDOW_NS (INT64_C(1767225600) * NS_PER_S)

/* Every field is in use, and some names are hostile. The contents depend on the sequence alone. */
struct profile *random_window(uint64_t run_id, uint64_t sequence, int64_t start_ns);

/* A second long, and that many seconds after the first. */
static inline struct profile *nth_window(uint64_t run_id, uint64_t sequence) {
    return random_window(run_id, sequence, FIRST_WINDOW_NS + (int64_t)sequence * NS_PER_S);
}

/* The same with each record timed. Every seventh has stalls. */
struct profile *timed_window(uint64_t run_id, uint64_t sequence);

static inline unsigned timed_window_parts(uint64_t sequence) {
    return sequence % 7 == 3 ? PARTS_REGULAR | PARTS_SPARSE : PARTS_REGULAR;
}

/* A selection, and the same in a form that a ledger can apply. */
struct question {
    struct selection selection;
    const char *comm, *frame;
    uint32_t tid;
};

/* For all time. */
struct question random_question(uint64_t *random);

/* Weights by the hash of all that tells samples apart, their spans aside. */
struct ledger {
    struct table sums, longest;
};

void ledger_clear(struct ledger *ledger);
#define AUTO_LEDGER CLEANUP(ledger_clear) struct ledger

/* Add what a question keeps of some parts of a profile; with no question, all of them. */
void ledger_add(struct ledger *ledger, const struct profile *profile, unsigned parts,
                const struct question *question);
bool ledger_equals(const struct ledger *ledger, const struct profile *profile);

/* Whether an answer is exactly the sum of the random windows that it lists, each listed once. */
bool answer_is_exact(const struct profile *answer, const struct question *question);

/* Whether these parts of an answer have each record of its timed windows, with its own time, length
 * and weight, and no other. */
bool times_are_exact(const struct profile *answer, unsigned parts);

/* The parts that an answer has of a window, or 0. */
unsigned answer_parts(const struct profile *answer, uint64_t sequence);

/* What a daemon would hand to a client, and what --dir would find. */
struct reader *reader_of_store(struct store *store, const struct selection *selection);
struct reader *reader_of_directory(const char *directory);

/* Files of 2, 10 and 20 windows, the last with one weight for five. */
struct store_options quick_options(void);

/* For cmocka: `*state` is a new folder. */
int folder_setup(void **state);
int folder_teardown(void **state);
#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, folder_setup, folder_teardown)
