#include "record/shares.h"

#include <string.h>

#include "base/table.h"
#include "base/units.h"

/* Costs are in frames. One takes about this much of the store, in the text and the columns. */
#define FRAME_BYTES 3
#define SAMPLE_COST 2
#define THREAD_COST 8

#define ROOT_FRAMES 4
#define LEAF_FRAMES (SHORTENED_FRAMES_MAX - ROOT_FRAMES - 1)

/* A smaller store than the default loses history, not detail. The upper limit, and the size of the
 * buckets, bound the daemon's memory. */
#define STORE_BYTES_MIN GIB
#define STORE_BYTES_MAX (16 * GIB)
#define BURST_FRAMES 200000

/* A C++ compiler can bring this many new frames a second, which is more than a share, but not for
 * long. Up to that rate a process may borrow for whole stacks. One that exceeds it loses the loan.
 */
#define LOAN_RATE 8000
#define LOAN_FRAMES 4000000

/* Each level of detail has its own token bucket, so that a process keeps some whole stacks however
 * far over its share it is. */
static const double detail_parts[KEEP_NONE] = {
    [KEEP_WHOLE] = 0.75,
    [KEEP_ENDS] = 0.15,
    [KEEP_LEAF] = 0.10,
};

/* Each new process starts with full buckets, so the host has a bucket too, refilled at LOAN_RATE
 * for each CPU. While it is this far overdrawn, every process's buckets are small. */
#define HOST_BURST_FRAMES (4 * BURST_FRAMES)
#define SMALL_BURST_FRAMES (BURST_FRAMES / 10)

#define PAID_FOR_NS NS_PER_MINUTE
#define PRUNE_ACCOUNTS_NS (10 * NS_PER_S)

struct account {
    double debts[KEEP_NONE]; /* the tokens missing from each bucket */
    double loan;
    double rate;
    int64_t updated_ns;
    char comm[COMM_BYTES];
};

struct shares {
    double rate; /* of a process, in frames a second */
    double host_rate, host_debt;
    int64_t now_ns, cleared_ns, pruned_ns;
    struct table accounts;
    /* A Bloom filter with one hash, of what was paid for this minute. It is sparse, so false
     * positives, which are not charged, are rare. */
    uint64_t *paid;
    size_t paid_words; /* a power of two */
    struct over_shares exceeded;
};

struct shares *shares_new(uint64_t store_bytes, unsigned cpus) {
    struct shares *shares = NEW(struct shares);
    uint64_t bytes = MIN(MAX(store_bytes, STORE_BYTES_MIN), STORE_BYTES_MAX);
    shares->rate = (double)bytes / 2 / FRAME_BYTES * NS_PER_S / NS_PER_DAY;
    shares->host_rate = (double)LOAN_RATE * MAX(cpus, 2);
    double frames = shares->host_rate * PAID_FOR_NS / NS_PER_S + HOST_BURST_FRAMES;
    for (shares->paid_words = 1; (double)shares->paid_words * 64 < 2 * frames;)
        shares->paid_words *= 2;
    shares->paid = xcalloc(shares->paid_words, sizeof(*shares->paid));
    return shares;
}

void shares_free(struct shares *shares) {
    if (!shares)
        return;
    table_free_values(&shares->accounts);
    free(shares->paid);
    free(shares);
}

struct frame_list frames_shorten(struct frame_list stack, enum shortening detail,
                                 uint64_t buffer[SHORTENED_FRAMES_MAX]) {
    size_t leaves = detail == KEEP_ENDS ? LEAF_FRAMES : detail == KEEP_LEAF;
    size_t roots = detail == KEEP_ENDS ? ROOT_FRAMES : 0;
    if (detail == KEEP_WHOLE || stack.depth <= leaves + roots)
        return stack;
    memcpy(buffer, stack.frames, leaves * sizeof(*buffer));
    buffer[leaves] = FRAME_OMITTED;
    memcpy(buffer + leaves + 1, stack.frames + stack.depth - roots, roots * sizeof(*buffer));
    return (struct frame_list){buffer, leaves + 1 + roots};
}

/* Buckets */

static double repaid(double debt, double rate, int64_t elapsed_ns) {
    return MAX(debt - rate * (double)elapsed_ns / NS_PER_S, 0);
}

/* True if it still has a debt. */
static bool account_update(struct account *account, int64_t now_ns) {
    int64_t elapsed_ns = now_ns - account->updated_ns;
    double debt = account->loan =
        repaid(account->loan, account->rate * detail_parts[KEEP_WHOLE], elapsed_ns);
    for (enum shortening detail = 0; detail < KEEP_NONE; detail++) {
        double rate = account->rate * detail_parts[detail] + (detail == KEEP_WHOLE) * LOAN_RATE;
        debt += account->debts[detail] = repaid(account->debts[detail], rate, elapsed_ns);
    }
    account->updated_ns = now_ns;
    return debt > 0;
}

static bool keep_account(struct table_entry *entry, void *shares) {
    return account_update(entry->pointer, ((struct shares *)shares)->now_ns);
}

void shares_advance(struct shares *shares, int64_t now_ns) {
    shares->host_debt = repaid(shares->host_debt, shares->host_rate, now_ns - shares->now_ns);
    shares->now_ns = now_ns;
    if (now_ns - shares->cleared_ns >= PAID_FOR_NS) {
        if (shares->cleared_ns)
            memset(shares->paid, 0, shares->paid_words * sizeof(*shares->paid));
        shares->cleared_ns = now_ns;
    }
    if (now_ns - shares->pruned_ns >= PRUNE_ACCOUNTS_NS) {
        table_retain(&shares->accounts, keep_account, shares, free);
        shares->pruned_ns = now_ns;
    }
}

static uint64_t account_key(const struct share_request *request) {
    return request->labels->process + request->for_wait;
}

static struct account *account_of(struct shares *shares, const struct share_request *request) {
    struct table_entry *entry = table_insert(&shares->accounts, account_key(request));
    if (!entry->pointer) {
        struct account *account = entry->pointer = NEW(struct account);
        account->rate = request->for_wait ? shares->rate / 2 : shares->rate;
        memcpy(account->comm, request->labels->comm, COMM_BYTES);
    }
    account_update(entry->pointer, shares->now_ns);
    return entry->pointer;
}

/* Prices */

/* The hashes of what is new in a request. */
struct bill {
    uint64_t hashes[USER_FRAMES_MAX + KERNEL_FRAMES_MAX + 2];
    size_t count;
    double cost;
};

static uint64_t *paid_word(const struct shares *shares, uint64_t hash) {
    return &shares->paid[hash / 64 & (shares->paid_words - 1)];
}

static void bill_add(struct bill *bill, const struct shares *shares, uint64_t hash, double cost) {
    if (*paid_word(shares, hash) >> hash % 64 & 1)
        return;
    bill->hashes[bill->count++] = hash;
    bill->cost += cost;
}

/* Returns the hash of the path from the root. It stops early once the cost is over `limit`. */
static uint64_t bill_add_path(struct bill *bill, const struct shares *shares, uint64_t hash,
                              struct frame_list stack, double limit) {
    for (size_t i = stack.depth; i-- > 0 && bill->cost <= limit;) {
        hash = hash_mix(hash, stack.frames[i]);
        bill_add(bill, shares, hash, 1);
    }
    return hash;
}

/* Returns the cost, or a negative number if that is over `limit` and nothing was paid. */
static double pay(struct shares *shares, const struct share_request *request,
                  enum shortening detail, double limit) {
    uint64_t buffer[SHORTENED_FRAMES_MAX];
    struct frame_list user = frames_shorten(request->user, detail, buffer);
    /* The store names kernel frames by function, so the leaf's many addresses are not new ones. */
    struct frame_list kernel = request->kernel;
    if (kernel.depth)
        kernel = (struct frame_list){kernel.frames + 1, kernel.depth - 1};

    struct bill bill;
    bill.count = 0;
    bill.cost = 0;
    uint64_t hash = bill_add_path(&bill, shares, request->labels->process, user, limit);
    hash = bill_add_path(&bill, shares, hash, kernel, limit);
    bill_add(&bill, shares, hash_mix(hash, request->thread), SAMPLE_COST);
    bill_add(&bill, shares, hash_mix(request->thread, 0), THREAD_COST);
    if (bill.cost > limit)
        return -1;
    for (size_t i = 0; i < bill.count; i++)
        *paid_word(shares, bill.hashes[i]) |= UINT64_C(1) << bill.hashes[i] % 64;
    return bill.cost;
}

static void note_exceeded(struct shares *shares, const struct thread_labels *labels) {
    struct over_shares *list = &shares->exceeded;
    struct over_share *entry = list->items, *oldest = entry;
    for (; entry < list->items + list->count && entry->process != labels->process; entry++)
        oldest = entry->last_ns < oldest->last_ns ? entry : oldest;
    if (entry == list->items + list->count) {
        entry = list->count < OVER_SHARE_MAX ? &list->items[list->count++] : oldest;
        *entry = (struct over_share){.process = labels->process, .pid = labels->pid};
        memcpy(entry->comm, labels->comm, COMM_BYTES);
    }
    entry->stacks_shortened++;
    entry->last_ns = shares->now_ns;
}

static bool try_detail(struct shares *shares, struct account *account,
                       const struct share_request *request, enum shortening detail) {
    bool host_is_over = shares->host_debt > HOST_BURST_FRAMES, whole = detail == KEEP_WHOLE;
    double size = (host_is_over ? SMALL_BURST_FRAMES : BURST_FRAMES) * detail_parts[detail];
    double in_bucket = MAX(size - account->debts[detail], 0);
    double credit = whole ? LOAN_FRAMES - account->loan : in_bucket;
    double cost = pay(shares, request, detail, MIN(in_bucket, credit));
    if (cost < 0) {
        if (in_bucket < credit)
            account->loan = LOAN_FRAMES;
        return false;
    }
    account->debts[detail] += cost;
    account->loan += whole ? cost : 0;
    shares->host_debt += host_is_over ? 0 : cost;
    return true;
}

enum shortening shares_charge(struct shares *shares, const struct share_request *request) {
    struct account *account = account_of(shares, request);
    enum shortening detail = KEEP_WHOLE;
    while (detail < KEEP_NONE && !try_detail(shares, account, request, detail))
        detail++;
    uint64_t buffer[SHORTENED_FRAMES_MAX];
    if (detail == KEEP_NONE || frames_shorten(request->user, detail, buffer).frames == buffer)
        note_exceeded(shares, request->labels);
    return detail;
}

const char *shares_comm(const struct shares *shares, const struct share_request *request) {
    return ((const struct account *)table_pointer(&shares->accounts, account_key(request)))->comm;
}

struct over_shares shares_exceeded(const struct shares *shares) {
    return shares->exceeded;
}
