/* Which of a poll's descriptors the wait was for: the connection with the oldest outstanding
 * request, or else one that is ready, or else the only one. */
#pragma once

#include "bpf/sample/scratch.h"
#include "bpf/targets/requests.h"
#include "bpf/unwind/walk.h"

#define POLLED_MAX 128
#define SELECTED_FD_LIMIT 1024

/* An epoll set can have a million items. So only those are looked at that are ready, those that
 * were awaited recently, the newest, and a random part of the tree, which is larger for a loop that
 * has had backends, and for a long wait. */
#define READY_ITEMS_MAX 8
#define REMEMBERED_FDS 8
#define TREE_ITEMS_MIN 4
#define TREE_ITEMS_WITH_BACKENDS 24
#define LOOP_SLOT_BITS 10

struct loop_memory {
    __u64 eventpoll;
    __u32 fds[REMEMBERED_FDS]; /* each plus one */
    __u64 next;
};

DEFINE_MAP(loop_memories, BPF_MAP_TYPE_ARRAY, __u32, struct loop_memory, 1 << LOOP_SLOT_BITS, 0);

/* Whether a descriptor is ready. */
enum readiness {
    NOT_READY,
    READY,
    READY_IF_READABLE,
    READY_IF_CONNECTED, /* or readable */
};

INLINE bool file_is_ready(struct file *file, struct sock *sk, enum readiness readiness) {
    if (readiness <= READY)
        return readiness;
    if (!sk) {
        struct pipe_inode_info *pipe = BPF_CORE_READ(file, private_data);
        return file_type(file) == S_IFIFO && readiness == READY_IF_READABLE &&
               (BPF_CORE_READ(pipe, head) != BPF_CORE_READ(pipe, tail) ||
                !BPF_CORE_READ(pipe, writers));
    }
    return BPF_CORE_READ(sk, sk_receive_queue.qlen) || BPF_CORE_READ(sk, sk_ack_backlog) ||
           BPF_CORE_READ(sk, sk_shutdown) & RCV_SHUTDOWN ||
           (readiness == READY_IF_CONNECTED && SOCKET_COMMON(sk, skc_state) == TCP_ESTABLISHED);
}

/* Also sets the descriptor's peer. */
INLINE struct request socket_request(struct poll_search *poll, struct polled *polled,
                                     struct sock *sk, bool is_ready) {
    __u16 family = SOCKET_COMMON(sk, skc_family);
    if (family == AF_UNIX && BPF_CORE_READ(sk, sk_type) == SOCK_STREAM) {
        polled->peer = (__u64)unix_server_address((void *)sk);
        if (polled->peer)
            return unix_request(sk, poll->wait_ticks, is_ready);
        poll->serves |= (__u64)BPF_CORE_READ((struct unix_sock *)sk, addr);
    } else if (family == AF_INET || family == AF_INET6) {
        if (tcp_is_accepted(sk)) {
            poll->serves = true;
        } else if (BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP && SOCKET_COMMON(sk, skc_dport)) {
            __u64 address[2] = {SOCKET_COMMON(sk, skc_daddr)};
            if (family == AF_INET6 && bpf_core_field_exists(sk->__sk_common.skc_v6_daddr))
                bpf_core_read(address, sizeof(address), &sk->__sk_common.skc_v6_daddr);
            polled->peer = hash_mix(hash_mix(SOCKET_COMMON(sk, skc_dport), address[0]), address[1]);
            return tcp_request(sk, poll->wait_ticks, is_ready);
        }
    }
    return (struct request){REQUEST_NONE, 0};
}

SUBPROGRAM int poll_consider(struct poll_search *poll, __u64 file, __u64 fd, __u32 readiness) {
    if (!poll || !file)
        return 0;
    struct polled polled = {.file = file, .fd = fd};
    struct sock *sk = file_socket((void *)file);
    bool is_ready = file_is_ready((void *)file, sk, readiness);
    struct request request = {REQUEST_NONE, 0};
    if (sk)
        request = socket_request(poll, &polled, sk, is_ready);
    /* The first on epoll's list is the one that woke the thread. poll() keeps no order. */
    if (is_ready && !poll->ready_count++)
        poll->ready_peer = unix_request_is_only_read(sk) ? 0 : polled.peer;
    else if (is_ready && !poll->eventpoll && poll->ready_peer != polled.peer)
        poll->ready_peer = 0;

    polled.rank = RANK_AWAITED + request.age;
    if (request.state == REQUEST_UNHEARD && polled.rank > poll->unheard.rank)
        poll->unheard = polled;
    if (request.state != REQUEST_OUTSTANDING)
        polled.rank = is_ready                         ? RANK_READY
                      : request.state == REQUEST_STALE ? RANK_POSSIBLE
                                                       : RANK_NONE;
    if (polled.rank > poll->best.rank)
        poll->best = polled;
    return 0;
}

/* For going through all the descriptors of a poll. */
INLINE void poll_count(struct poll_search *poll, struct file *file, __u32 fd,
                       enum readiness readiness) {
    poll->count++;
    poll->last_file = (__u64)file;
    poll_consider(poll, (__u64)file, fd, readiness);
}

/* poll() and select() */

/* A struct pollfd is a descriptor, 16 bits of events, and their results. It is aligned to 4. */
static long pollfd_step(__u32 index, struct scratch **context) {
    struct scratch *scratch = *context;
    struct walk *walk = &scratch->walk;
    __u64 address = scratch->target.poll.cursor + 8ULL * index;
    if (!walk_read(walk, address & ~7ULL))
        return 1;
    __u64 entry = walk->word;
    if (address & 4) {
        if (!walk_read(walk, address + 4))
            return 1;
        entry = entry >> 32 | walk->word << 32;
    }
    if ((__s32)entry >= 0)
        poll_count(&scratch->target.poll, task_file((void *)walk->task, entry), entry,
                   entry >> 32 & POLLOUT ? READY_IF_CONNECTED : READY_IF_READABLE);
    return 0;
}

INLINE void poll_search_pollfds(struct scratch *scratch) {
    const struct saved_registers *saved = &scratch->walk.saved;
    scratch->target.poll.cursor = syscall_argument(saved, 0);
    bpf_loop(min_u64((__u32)syscall_argument(saved, 1), POLLED_MAX), pollfd_step, &scratch, 0);
}

INLINE __u64 fd_set_word(struct walk *walk, __u64 set, __u32 fd) {
    return set && walk_read(walk, set + fd / 64 * 8ULL) ? walk->word : 0;
}

static long select_step(__u32 fd, struct scratch **context) {
    struct scratch *scratch = *context;
    struct walk *walk = &scratch->walk;
    __u64 *words = scratch->target.words;
    if (fd % 64 == 0) {
        words[0] = fd_set_word(walk, syscall_argument(&walk->saved, 1), fd);
        words[1] = fd_set_word(walk, syscall_argument(&walk->saved, 2), fd);
    }
    if ((words[0] | words[1]) >> fd % 64 & 1)
        poll_count(&scratch->target.poll, task_file((void *)walk->task, fd), fd,
                   words[1] >> fd % 64 & 1 ? READY_IF_CONNECTED : READY_IF_READABLE);
    return loop_ends_if(scratch->target.poll.count >= POLLED_MAX);
}

INLINE void poll_search_fd_sets(struct scratch *scratch) {
    __u32 limit = syscall_argument(&scratch->walk.saved, 0);
    bpf_loop(min_u64(limit, SELECTED_FD_LIMIT), select_step, &scratch, 0);
}

/* epoll. Its lists are read without their locks, so an item may have gone: it must still name the
 * set. */

static long ready_item_step(__attribute__((unused)) __u32 step, struct poll_search **context) {
    struct poll_search *poll = *context;
    struct list_head *link = (void *)poll->cursor;
    poll->cursor = (__u64)BPF_CORE_READ(link, next);
    struct epitem *item = (void *)(poll->cursor - bpf_core_field_offset(struct epitem, rdllink));
    if (poll->cursor == poll->end || (__u64)BPF_CORE_READ(item, ep) != poll->eventpoll)
        return 1;
    poll_consider(poll, (__u64)BPF_CORE_READ(item, ffd.file), (__u32)BPF_CORE_READ(item, ffd.fd),
                  READY);
    return 0;
}

INLINE void tree_push(struct poll_search *poll, struct rb_node *node) {
    poll->nodes[poll->depth % EPOLL_TREE_DEPTH] = (__u64)node;
    poll->depth += node != NULL;
}

static long tree_item_step(__u32 step, struct scratch **context) {
    struct scratch *scratch = *context;
    struct poll_search *poll = &scratch->target.poll;
    if (!poll->depth)
        return 1;
    struct epitem *item = (void *)poll->nodes[--poll->depth % EPOLL_TREE_DEPTH];
    struct kernel_copy *copy = &scratch->walk.search.copy;
    COPY_START(copy, item);
    if ((__u64)COPIED(copy, item, ep) != poll->eventpoll)
        return 1;
    struct rb_node *left = COPIED(copy, item, rbn.rb_left),
                   *right = COPIED(copy, item, rbn.rb_right);
    bool is_left_first = poll->random >> step % 32 & 1;
    tree_push(poll, is_left_first ? right : left);
    tree_push(poll, is_left_first ? left : right);
    poll_count(poll, COPIED(copy, item, ffd.file), COPIED(copy, item, ffd.fd), NOT_READY);
    return 0;
}

/* Consider a descriptor, if it is in the set. */
SUBPROGRAM int epoll_consider_fd(struct scratch *scratch, __u32 fd) {
    if (!scratch)
        return 0;
    struct file *file = task_file((void *)scratch->walk.task, fd);
    struct epitem *item = (void *)((__u64)BPF_CORE_READ(file, f_ep, first) -
                                   bpf_core_field_offset(struct epitem, fllink));
    if ((__u64)BPF_CORE_READ(item, ep) == scratch->target.poll.eventpoll)
        poll_consider(&scratch->target.poll, (__u64)file, fd, NOT_READY);
    return 0;
}

INLINE struct loop_memory *loop_memory_slot(__u64 eventpoll) {
    __u32 index = hash_mix(0, eventpoll) >> (64 - LOOP_SLOT_BITS);
    return bpf_map_lookup_elem(&loop_memories, &index);
}

SUBPROGRAM int loop_remember(__u64 eventpoll, __u32 fd) {
    struct loop_memory *memory = loop_memory_slot(eventpoll);
    if (!memory)
        return 0;
    if (memory->eventpoll != eventpoll)
        *memory = (struct loop_memory){.eventpoll = eventpoll};
    for (int i = 0; i < REMEMBERED_FDS; i++)
        if (memory->fds[i] == fd + 1)
            return 0;
    memory->fds[memory->next++ % REMEMBERED_FDS] = fd + 1;
    return 0;
}

INLINE void poll_search_epoll(struct scratch *scratch, bool is_long) {
    struct poll_search *poll = &scratch->target.poll;
    struct task_struct *task = (void *)scratch->walk.task;
    struct file *file = task_file(task, syscall_argument(&scratch->walk.saved, 0));
    struct eventpoll *set = BPF_CORE_READ(file, private_data);
    struct loop_memory *memory = loop_memory_slot((__u64)set);
    if (!set || !memory)
        return;
    poll->eventpoll = (__u64)set;
    poll->cursor = poll->end = (__u64)set + bpf_core_field_offset(struct eventpoll, rdllist);
    struct poll_search *of_poll = poll;
    bpf_loop(READY_ITEMS_MAX, ready_item_step, &of_poll, 0);

    bool has_backends = memory->eventpoll == (__u64)set;
    poll->depth = 0;
    poll->random = bpf_get_prandom_u32();
    tree_push(poll, BPF_CORE_READ(set, rbr.rb_root.rb_node));
    struct scratch *context = scratch;
    bpf_loop(is_long        ? POLLED_MAX
             : has_backends ? TREE_ITEMS_WITH_BACKENDS
                            : TREE_ITEMS_MIN,
             tree_item_step, &context, 0);
    if (!poll->depth)
        return; /* that was all of it */
    epoll_consider_fd(scratch, BPF_CORE_READ(task, files, next_fd) - 1);
    for (int i = 0; has_backends && i < REMEMBERED_FDS; i++)
        epoll_consider_fd(scratch, memory->fds[i] - 1);
}

INLINE void poll_search_begin(struct poll_search *poll, __u64 waited_ns) {
    __builtin_memset(poll, 0, __builtin_offsetof(struct poll_search, nodes));
    poll->wait_ticks = waited_ns / settings.tick_ns;
}

/* Leave the result in poll->best, and return its TARGET_* flags. A server that only ever writes
 * is not reading its sockets either, so that is evidence only in a proxy. */
INLINE __u64 poll_search_end(struct poll_search *poll) {
    if (poll->serves && poll->unheard.rank > poll->best.rank)
        poll->best = poll->unheard;
    if (!poll->best.rank && poll->count == 1)
        poll->best.file = poll->last_file;
    if (poll->best.rank < RANK_AWAITED)
        return 0;
    if (poll->eventpoll)
        loop_remember(poll->eventpoll, poll->best.fd);
    return TARGET_AWAITED | (poll->ready_peer == poll->best.peer ? 0 : TARGET_UNANSWERED);
}
