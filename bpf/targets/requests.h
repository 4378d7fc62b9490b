/* Whether a connection that this host made has a request outstanding: that is, whether it was the
 * last to send. The kernel's own counts tell, so nothing has to watch the traffic. */
#pragma once

#include "bpf/base/settings.h"
#include "bpf/targets/sockets.h"

/* A peer that has been silent for longer is taken to owe no answer. */
#define REQUEST_AGE_MAX_S 120
/* More small segments than this, with nothing ever received, are a log or the like. */
#define ONE_WAY_SEGMENTS 4
#define SMALL_SEGMENT_BYTES 1200
#define ANSWER_SLOT_BITS 12

enum request_state {
    REQUEST_NONE,
    REQUEST_OUTSTANDING, /* or just answered */
    REQUEST_STALE,
    REQUEST_UNHEARD, /* the server is not reading the socket, as while it works on a request */
};

struct request {
    enum request_state state;
    __u32 age; /* in ticks */
};

/* How many segments a connection had sent when data last ended a recorded wait for it. */
struct last_answer {
    __u32 connection, segments_sent;
};

DEFINE_MAP(last_answers, BPF_MAP_TYPE_ARRAY, __u32, struct last_answer, 1 << ANSWER_SLOT_BITS, 0);

INLINE __u32 ticks_of_seconds(__u64 seconds) {
    return seconds * NS_PER_S / settings.tick_ns;
}

/* Whether the data that has just come follows a request, unlike a subscriber's. The first time, a
 * connection must have sent more messages than it has read. */
INLINE bool tcp_data_is_answer(struct sock *sk, __u32 unread) {
    struct tcp_sock *tcp = (void *)sk;
    __u64 hash = hash_finish(hash_mix((__u64)sk, SOCKET_COMMON(sk, skc_num)));
    __u32 index = hash >> (64 - ANSWER_SLOT_BITS);
    struct last_answer *slot = bpf_map_lookup_elem(&last_answers, &index);
    if (!slot)
        return false;
    struct last_answer last = *slot, now = {hash, BPF_CORE_READ(tcp, data_segs_out)};
    *slot = now;
    if (last.connection == now.connection)
        return last.segments_sent != now.segments_sent;
    return BPF_CORE_READ(tcp, bytes_received) <= unread ||
           BPF_CORE_READ(tcp, data_segs_in) - BPF_CORE_READ(sk, sk_receive_queue.qlen) <
               now.segments_sent;
}

INLINE bool tcp_sent_last(struct sock *sk) {
    struct tcp_sock *tcp = (void *)sk;
    __u32 sent_at = BPF_CORE_READ(tcp, lsndtime), segments = BPF_CORE_READ(tcp, data_segs_out);
    if (!BPF_CORE_READ(tcp, data_segs_in))
        return segments <= ONE_WAY_SEGMENTS ||
               BPF_CORE_READ(tcp, bytes_sent) / segments > SMALL_SEGMENT_BYTES;
    __s32 lead =
        (__s32)(sent_at - BPF_CORE_READ((struct inet_connection_sock *)sk, icsk_ack.lrcvtime));
    if (lead)
        return lead > 0;
    /* Both were in one tick. An answer would have acknowledged the request, and been the peer's
     * last segment. A bare acknowledgement that came much later was for a keep-alive probe. */
    return BPF_CORE_READ(tcp, snd_una) != BPF_CORE_READ(tcp, snd_nxt) ||
           (BPF_CORE_READ(tcp, snd_wl1) == BPF_CORE_READ(tcp, rcv_nxt) &&
            BPF_CORE_READ(tcp, rcv_tstamp) - sent_at < ticks_of_seconds(1) / 2);
}

/* A handshake is a request too. The kernel counts its end as the time of the last send. */
INLINE struct request tcp_handshake(struct sock *sk, __u32 age, __u32 wait_ticks, bool is_ready) {
    struct tcp_sock *tcp = (void *)sk;
    __u8 state = SOCKET_COMMON(sk, skc_state);
    bool has_ended = is_ready && !BPF_CORE_READ(tcp, data_segs_in) &&
                     (!BPF_CORE_READ(tcp, bytes_acked) ||
                      (state == TCP_ESTABLISHED && age <= wait_ticks / 2 + 1));
    if (state != TCP_SYN_SENT && !has_ended)
        return (struct request){REQUEST_NONE, 0};
    __u8 retries = BPF_CORE_READ((struct inet_connection_sock *)sk, icsk_retransmits);
    return (struct request){REQUEST_OUTSTANDING, wait_ticks + ticks_of_seconds(retries)};
}

INLINE struct request tcp_request(struct sock *sk, __u32 wait_ticks, bool is_ready) {
    struct tcp_sock *tcp = (void *)sk;
    __u32 age = bpf_jiffies64() - BPF_CORE_READ(tcp, lsndtime);
    if (!BPF_CORE_READ(tcp, data_segs_out))
        return tcp_handshake(sk, age, wait_ticks, is_ready);
    __u8 state = SOCKET_COMMON(sk, skc_state);
    bool is_closed = state == TCP_CLOSE || state == TCP_CLOSE_WAIT;
    /* The peer's FIN takes a sequence number too. */
    __u32 unread = BPF_CORE_READ(tcp, rcv_nxt) - BPF_CORE_READ(tcp, copied_seq);
    bool is_asked = unread > is_closed ? is_ready && tcp_data_is_answer(sk, unread)
                                       : (is_ready || !is_closed) && tcp_sent_last(sk);
    /* Another thread can send a request late in the wait. */
    if (!is_asked || age + 1 < wait_ticks / 2)
        return (struct request){REQUEST_NONE, 0};
    return (struct request){
        age > ticks_of_seconds(REQUEST_AGE_MAX_S) ? REQUEST_STALE : REQUEST_OUTSTANDING, age};
}

/* A Unix socket has no counts or times. What can be seen is whether the server has read the
 * request, and whether it is waiting for another. */
INLINE struct request unix_request(struct sock *sk, __u32 wait_ticks, bool is_ready) {
    struct sock *peer = BPF_CORE_READ((struct unix_sock *)sk, peer);
    bool has_data = BPF_CORE_READ(sk, sk_receive_queue.qlen);
    bool is_closed = BPF_CORE_READ(sk, sk_shutdown) & RCV_SHUTDOWN;
    if (has_data ? !is_ready : is_closed)
        return (struct request){REQUEST_NONE, 0};
    if (!has_data && BPF_CORE_READ(sk, sk_wmem_alloc.refs.counter) > 1)
        return (struct request){REQUEST_OUTSTANDING, wait_ticks + 1};
    struct socket_wq *queue = BPF_CORE_READ(peer, sk_wq);
    struct list_head *waiters = __builtin_preserve_access_index(&queue->wait.head);
    bool is_read = !is_closed && BPF_CORE_READ(waiters, next) != waiters;
    return (struct request){is_read ? REQUEST_NONE : REQUEST_UNHEARD, wait_ticks + !has_data};
}

/* A server that reads a request makes room for more. That wakes a loop which also watches for room,
 * and is no answer. The count of unread bytes starts at 1, and is 2 until the wake-up is over. */
INLINE bool unix_request_is_only_read(struct sock *sk) {
    return SOCKET_COMMON(sk, skc_family) == AF_UNIX && !BPF_CORE_READ(sk, sk_receive_queue.qlen) &&
           !(BPF_CORE_READ(sk, sk_shutdown) & RCV_SHUTDOWN) &&
           BPF_CORE_READ(sk, sk_wmem_alloc.refs.counter) <= 2;
}
