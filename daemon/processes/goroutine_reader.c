#include "processes/goroutine_reader.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <xxhash.h>

/* A batch is small, so that few goroutines wake between its first read and its last. */
#define BATCH 32
#define STACK_BYTES_MAX (32U << 10)

/* From runtime2.go. The collector sets that bit while it scans a stack. */
#define STATUS_WAITING 4
#define STATUS_DEAD 6
#define STATUS_SCAN 0x1000U

/* A frame pointer points at the saved one, which the return address follows. Next comes the place
 * where a function keeps its first argument while it makes calls. */
#define RETURN_ADDRESS_AT 8
#define FIRST_ARGUMENT_AT 16

/* Memory */

struct copy {
    struct iovec local[GOROUTINES_READ_MAX], remote[GOROUTINES_READ_MAX];
    size_t count;
};

static void copy_add(struct copy *copy, void *into, uint64_t address, size_t size) {
    struct iovec *local = copy->local + copy->count, *remote = copy->remote + copy->count;
    if (copy->count && (char *)local[-1].iov_base + local[-1].iov_len == into &&
        (uintptr_t)remote[-1].iov_base + remote[-1].iov_len == address) {
        remote[-1].iov_len = local[-1].iov_len += size;
        return;
    }
    *local = (struct iovec){into, size};
    *remote = (struct iovec){(void *)address, size};
    copy->count++;
}

/* What cannot be read becomes zeroes. */
static void copy_run(struct copy *copy, pid_t pid) {
    for (size_t done = 0; done < copy->count;) {
        size_t rest = copy->count - done;
        ssize_t left =
            process_vm_readv(pid, copy->local + done, rest, copy->remote + done, rest, 0);
        for (; done < copy->count && left >= (ssize_t)copy->local[done].iov_len; done++)
            left -= (ssize_t)copy->local[done].iov_len;
        if (done < copy->count) {
            memset(copy->local[done].iov_base, 0, copy->local[done].iov_len);
            done++;
        }
    }
    copy->count = 0;
}

static bool read_words(const struct go_process *process, uint64_t address, uint64_t *words,
                       size_t count) {
    struct iovec local = {words, 8 * count}, remote = {(void *)address, 8 * count};
    return process_vm_readv((pid_t)process->task.tid, &local, 1, &remote, 1, 0) ==
           (ssize_t)local.iov_len;
}

static uint64_t word_at(const uint8_t *bytes, size_t offset) {
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof(word));
    return word;
}

/* Connections. Types that are never allocated have no descriptors, so each step is checked against
 * the next instead. */

#define NO_FD UINT32_MAX
#define FD_MAX (1U << 24)
#define POLL_DESC_WORDS 8
#define POLL_DESC_FD 1
/* internal/poll.FD, with which a net.netFD begins: a mutex, the descriptor, and then, after
 * another word from Go 1.21 on, the pollDesc. */
#define FD_WORDS 5
#define FD_NUMBER 2
#define RECEIVER_WORDS 24
#define WRAPPERS_MAX 5

/* A pollDesc points back at the goroutines that wait for it. */
static uint32_t fd_of_poll_wait(const struct go_process *process, uint64_t poll_desc, uint64_t g) {
    uint64_t words[POLL_DESC_WORDS];
    if (read_words(process, poll_desc, words, LENGTH(words)))
        for (size_t i = POLL_DESC_FD + 1; i < LENGTH(words); i++)
            if (words[i] == g)
                return MIN(words[POLL_DESC_FD], NO_FD);
    return NO_FD;
}

/* An interface's value begins with a table of methods, which lies among the program's constants. */
static bool is_method_table(const struct go_process *process, uint64_t word) {
    return word && word - process->base < process->layout.allgptr;
}

/* A net.Conn starts with the connection that it wraps, as that of TLS does, or with its netFD. */
static uint32_t fd_of_connection(const struct go_process *process, uint64_t object) {
    uint64_t words[FD_WORDS], poll_desc[POLL_DESC_FD + 1];
    for (int depth = 0; depth < WRAPPERS_MAX && read_words(process, object, words, LENGTH(words));
         depth++) {
        for (size_t i = FD_NUMBER + 1; i < LENGTH(words); i++)
            if (words[FD_NUMBER] && words[FD_NUMBER] < FD_MAX && words[i] &&
                read_words(process, words[i], poll_desc, LENGTH(poll_desc)) &&
                poll_desc[POLL_DESC_FD] == words[FD_NUMBER])
                return words[FD_NUMBER];
        object = is_method_table(process, words[0]) ? words[1] : words[0];
    }
    return NO_FD;
}

/* The receiver's first member that is a connection. */
static uint32_t fd_of_client(const struct go_process *process, uint64_t receiver) {
    uint64_t words[RECEIVER_WORDS];
    uint32_t fd = NO_FD;
    if (read_words(process, receiver, words, LENGTH(words)))
        for (size_t i = 0; i + 1 < LENGTH(words) && fd == NO_FD; i++)
            if (is_method_table(process, words[i]) && words[i + 1] >= FD_MAX)
                fd = fd_of_connection(process, words[i + 1]);
    return fd;
}

/* Goroutines */

struct g {
    uint64_t address;
    uint8_t bytes[GOLANG_G_BYTES_MAX];
    uint64_t identity; /* a hash of the members that say which it is, and where */
    uint64_t sp;
    uint32_t stack_size;
    bool is_cut; /* the copy of its stack is */
    const uint8_t *stack;
};

static uint32_t g_status(const struct golang_layout *layout, const struct g *g) {
    return (uint32_t)word_at(g->bytes, layout->g.status) & ~STATUS_SCAN;
}

static uint64_t g_identity(const struct golang_layout *layout, const struct g *g) {
    const uint64_t words[] = {g_status(layout, g), word_at(g->bytes, layout->g.goid),
                              word_at(g->bytes, layout->g.sp), word_at(g->bytes, layout->g.pc)};
    return XXH3_64bits(words, sizeof(words));
}

static bool code_has(struct golang_code code, uint64_t offset) {
    return offset - code.start < code.size;
}

/* The collector marks goroutines as waiting that run on a thread's own stack. */
static bool g_is_parked(const struct go_process *process, const struct g *g) {
    const struct golang_layout *layout = &process->layout;
    return g_status(layout, g) == STATUS_WAITING &&
           code_has(layout->park, word_at(g->bytes, layout->g.pc) - process->base) &&
           g->sp >= word_at(g->bytes, layout->g.stack_low) &&
           g->sp < word_at(g->bytes, layout->g.stack_high);
}

static uint32_t fd_of_frame(const struct go_process *process, const struct g *g, uint64_t offset,
                            uint64_t argument) {
    if (code_has(process->layout.poll_wait, offset))
        return fd_of_poll_wait(process, argument, g->address);
    for (size_t i = 0; i < GOLANG_CLIENTS_MAX; i++)
        if (code_has(process->layout.clients[i], offset))
            return fd_of_client(process, argument);
    return NO_FD;
}

/* The frames that do the waiting are among the first. */
#define WAITING_FRAMES 4

/* Returns the descriptor that it waits for. */
static uint32_t walk_stack(const struct go_process *process, const struct g *g,
                           struct goroutine *into) {
    const struct golang_layout *layout = &process->layout;
    uint64_t pc = word_at(g->bytes, layout->g.pc), bp = word_at(g->bytes, layout->g.bp);
    uint32_t fd = NO_FD;
    into->end = WALK_TOO_DEEP;
    for (into->depth = 0; into->depth < GOROUTINE_FRAMES_MAX;) {
        uint64_t offset = pc - 1 - process->base, at = bp - g->sp;
        into->frames[into->depth++] = code_has(layout->text, offset) ? offset : 0;
        if (!bp || at > g->stack_size || g->stack_size - at < FIRST_ARGUMENT_AT) {
            into->end = !bp ? WALK_WHOLE : g->is_cut ? WALK_TOO_DEEP : WALK_UNREADABLE;
            break;
        }
        if (fd == NO_FD && into->depth <= WAITING_FRAMES &&
            g->stack_size - at >= FIRST_ARGUMENT_AT + 8)
            fd = fd_of_frame(process, g, offset, word_at(g->stack, at + FIRST_ARGUMENT_AT));
        pc = word_at(g->stack, at + RETURN_ADDRESS_AT);
        bp = word_at(g->stack, at);
    }
    return fd;
}

static bool is_in_poller(const struct golang_layout *layout, const struct goroutine *goroutine) {
    for (size_t i = 0; i < MIN(goroutine->depth, WAITING_FRAMES); i++)
        if (code_has(layout->poll_wait, goroutine->frames[i]))
            return true;
    return false;
}

static void read_batch(struct capture *capture, const struct go_process *process,
                       const uint64_t *addresses, struct goroutine *goroutines, size_t count) {
    static uint8_t stacks[BATCH * STACK_BYTES_MAX];
    const struct golang_layout *layout = &process->layout;
    pid_t pid = (pid_t)process->task.tid;
    struct g gs[BATCH];
    struct copy copy = {.count = 0};
    for (size_t i = 0; i < count; i++)
        copy_add(&copy, gs[i].bytes, gs[i].address = addresses[i], sizeof(gs[i].bytes));
    copy_run(&copy, pid);

    uint8_t *stack = stacks;
    for (struct g *g = gs; g < gs + count; g++) {
        struct goroutine *goroutine = &goroutines[g - gs];
        g->sp = word_at(g->bytes, layout->g.sp);
        goroutine->fingerprint = g->identity = g_identity(layout, g);
        goroutine->switches = g->bytes[layout->g.switches];
        goroutine->state = g_is_parked(process, g)              ? GOROUTINE_PARKED
                           : g_status(layout, g) == STATUS_DEAD ? GOROUTINE_DEAD
                                                                : GOROUTINE_ACTIVE;
        if (goroutine->state != GOROUTINE_PARKED)
            continue;
        uint64_t size = word_at(g->bytes, layout->g.stack_high) - g->sp;
        g->is_cut = size > STACK_BYTES_MAX;
        g->stack_size = MIN(size, STACK_BYTES_MAX);
        g->stack = stack;
        copy_add(&copy, stack, g->sp, g->stack_size);
        stack += g->stack_size;
    }
    copy_run(&copy, pid);

    for (struct g *g = gs; g < gs + count; g++) {
        struct goroutine *goroutine = &goroutines[g - gs];
        if (goroutine->state != GOROUTINE_PARKED)
            continue;
        uint32_t fd = walk_stack(process, g, goroutine);
        goroutine->target = fd == NO_FD ? (struct descriptor_target){0}
                                        : capture_describe_descriptor(capture, &process->task, fd);
        /* Most stacks have something that is new each time, such as the start of a wait for a
         * mutex. A loop around a read has only its socket's count. */
        uint64_t received = is_in_poller(layout, goroutine) ? goroutine->target.received : 0;
        goroutine->fingerprint =
            XXH3_64bits_withSeed(g->stack, g->stack_size, g->identity + received);
        copy_add(&copy, g->bytes, g->address, sizeof(g->bytes));
    }
    copy_run(&copy, pid);
    for (size_t i = 0; i < count; i++)
        if (g_identity(layout, &gs[i]) != gs[i].identity ||
            gs[i].bytes[layout->g.switches] != goroutines[i].switches)
            goroutines[i].state = GOROUTINE_ACTIVE;
}

static void choose_new_slots(struct goroutine_reading *reading) {
    uint64_t fresh = reading->slots - reading->known_slots;
    uint64_t taken = MIN(fresh, GOROUTINES_READ_MAX - reading->chosen);
    reading->count = reading->chosen;
    for (uint64_t i = 0; i < taken; i++)
        reading->goroutines[reading->count++].slot =
            reading->known_slots + goroutine_sample_rank(i, taken, fresh);
}

void goroutines_read(struct capture *capture, struct goroutine_reading *reading) {
    const struct go_process *process = &reading->process;
    /* In this order, the runtime keeps the list at least as long as its length. */
    uint64_t length, list;
    if (!read_words(process, process->base + process->layout.allglen, &length, 1) ||
        !read_words(process, process->base + process->layout.allgptr, &list, 1) ||
        length < reading->known_slots || length > GOROUTINE_SLOTS_MAX) {
        reading->error = -EBADMSG;
        return;
    }
    reading->error = 0;
    reading->slots = length;
    choose_new_slots(reading);

    uint64_t addresses[GOROUTINES_READ_MAX];
    struct copy copy = {.count = 0};
    for (size_t i = 0; i < reading->count; i++)
        copy_add(&copy, &addresses[i], list + 8ULL * reading->goroutines[i].slot, 8);
    copy_run(&copy, (pid_t)process->task.tid);
    for (size_t i = 0; i < reading->count; i += BATCH)
        read_batch(capture, process, addresses + i, reading->goroutines + i,
                   MIN(reading->count - i, BATCH));
}
