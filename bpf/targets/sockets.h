/* Names a socket by its peer or, if that is one of many clients, by what they connect to. */
#pragma once

#include <bpf/bpf_endian.h>

#include "bpf/abi/targets.h"
#include "bpf/targets/kernel.h"

#define IPV4_SOURCE_OFFSET 12
#define IPV6_SOURCE_OFFSET 8
#define FAMILY_BYTES 2 /* before the name in a struct sockaddr_un */

INLINE void target_set_ipv4(struct target *target, __u32 address) {
    target->address[2] = bpf_htonl(0xffff);
    target->address[3] = address;
}

/* Also true of a listener. An accepted socket inherits its listener's limit. */
INLINE bool tcp_is_accepted(struct sock *sk) {
    return BPF_CORE_READ(sk, sk_max_ack_backlog);
}

INLINE void target_set_peer(struct target *target, struct sock *sk) {
    target->number = bpf_ntohs(SOCKET_COMMON(sk, skc_dport));
    if (SOCKET_COMMON(sk, skc_family) == AF_INET)
        target_set_ipv4(target, SOCKET_COMMON(sk, skc_daddr));
    else if (bpf_core_field_exists(sk->__sk_common.skc_v6_daddr))
        bpf_core_read(target->address, sizeof(target->address), &sk->__sk_common.skc_v6_daddr);
}

/* The sender of the datagram that an unconnected socket is about to return. */
INLINE void target_set_sender(struct target *target, struct sock *sk) {
    struct sk_buff *packet = BPF_CORE_READ(sk, sk_receive_queue.next);
    __u64 head = (__u64)BPF_CORE_READ(packet, head);
    __u64 ip = head + BPF_CORE_READ(packet, network_header);
    target->number = bpf_ntohs(kernel_word(head + BPF_CORE_READ(packet, transport_header)));
    if ((kernel_word(ip) & 0xf0) == 0x40)
        target_set_ipv4(target, kernel_word(ip + IPV4_SOURCE_OFFSET));
    else
        bpf_probe_read_kernel(target->address, sizeof(target->address),
                              (void *)(ip + IPV6_SOURCE_OFFSET));
}

INLINE void target_of_inet(struct target *target, struct sock *sk) {
    __u16 protocol = BPF_CORE_READ(sk, sk_protocol);
    bool is_tcp = BPF_CORE_READ(sk, sk_type) == SOCK_STREAM;
    if (!is_tcp && protocol != IPPROTO_UDP)
        return;
    bool is_connected = SOCKET_COMMON(sk, skc_dport);
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign) */
    __u8 locks = BPF_CORE_READ_BITFIELD_PROBED(sk, sk_userlocks);
    if (is_tcp ? tcp_is_accepted(sk) || SOCKET_COMMON(sk, skc_state) == TCP_LISTEN
               : !is_connected && locks & SOCK_BINDPORT_LOCK) {
        target->kind = is_tcp ? TARGET_TCP_IN : TARGET_UDP_IN;
        target->number = bpf_ntohs(BPF_CORE_READ((struct inet_sock *)sk, inet_sport));
    } else if (is_connected) {
        target->kind = is_tcp ? TARGET_TCP : TARGET_UDP;
        target_set_peer(target, sk);
    } else if (!is_tcp && BPF_CORE_READ(sk, sk_receive_queue.qlen)) {
        target->kind = TARGET_UDP;
        target_set_sender(target, sk);
    }
}

/* The address of the server that a Unix socket is a client of, or NULL. A client can have an
 * address too, but only a server's is shared, with its listener. */
INLINE struct unix_address *unix_server_address(struct unix_sock *unix) {
    struct unix_sock *peer = (void *)BPF_CORE_READ(unix, peer);
    struct unix_address *own = BPF_CORE_READ(unix, addr), *other = BPF_CORE_READ(peer, addr);
    return other && BPF_CORE_READ(other, refcnt.refs.counter) >=
                        BPF_CORE_READ(own, refcnt.refs.counter)
               ? other
               : NULL;
}

INLINE void target_set_unix_name(struct target *target, __u64 sockaddr, __u64 size) {
    size -= FAMILY_BYTES;
    OPAQUE(size);
    if (size > UNIX_NAME_BYTES)
        return;
    target->kind = TARGET_UNIX;
    target->number = size;
    bpf_probe_read_kernel(target->name, size, (void *)(sockaddr + FAMILY_BYTES));
}

INLINE __u64 socket_inode_number(struct sock *sk) {
    return BPF_CORE_READ(sk, sk_socket, file, f_inode, i_ino);
}

INLINE void target_of_unix(struct target *target, struct sock *sk) {
    struct unix_sock *unix = (void *)sk;
    struct unix_address *address = unix_server_address(unix) ?: BPF_CORE_READ(unix, addr);
    struct sock *peer = BPF_CORE_READ(unix, peer);
    if (address) {
        target_set_unix_name(target, (__u64)address + bpf_core_type_size(struct unix_address),
                             (__u32)BPF_CORE_READ(address, len));
    } else if (peer) {
        target->kind = TARGET_SOCKETPAIR;
        target->number = min_u64(socket_inode_number(sk), socket_inode_number(peer) ?: ~0ULL);
    }
}

SUBPROGRAM int target_of_socket(struct target *target, __u64 address) {
    if (!target)
        return 0;
    struct sock *sk = (void *)address;
    __u16 family = SOCKET_COMMON(sk, skc_family);
    if (family == AF_UNIX)
        target_of_unix(target, sk);
    else if (family == AF_INET || family == AF_INET6)
        target_of_inet(target, sk);
    return 0;
}
