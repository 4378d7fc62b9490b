/* The members of the kernel's structures for descriptors and sockets, as in base/kernel.h. */
#pragma once

#include "bpf/base/kernel.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define AT_FDCWD (-100)
#define POLLOUT 4

#define S_IFMT 0170000
#define S_IFIFO 0010000
#define S_IFSOCK 0140000

/* include/net/tcp_states.h, which Unix sockets use too. */
#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_CLOSE 7
#define TCP_CLOSE_WAIT 8
#define TCP_LISTEN 10

/* include/net/sock.h */
#define RCV_SHUTDOWN 1
#define SOCK_BINDPORT_LOCK 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
    unsigned int next_fd;
};

struct filename {
    const char *name;
};

struct nameidata {
    struct filename *name;
    int dfd;
};

struct pipe_inode_info {
    unsigned int head, tail, writers;
};

struct vm_fault {
    struct vm_area_struct *vma;
    unsigned long address, real_address;
};

struct rb_node {
    struct rb_node *rb_right, *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct rb_root_cached {
    struct rb_root rb_root;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct eventpoll {
    struct list_head rdllist;
    struct rb_root_cached rbr;
};

struct epoll_filefd {
    struct file *file;
    int fd;
};

/* Its node in the tree is its first member. */
struct epitem {
    struct rb_node rbn;
    struct list_head rdllink;
    struct epoll_filefd ffd;
    struct eventpoll *ep;
    struct hlist_node fllink;
};

struct wait_queue_head {
    struct list_head head;
};

struct socket_wq {
    struct wait_queue_head wait;
};

struct socket {
    struct file *file;
    struct sock *sk;
};

struct in6_addr {
    __u32 words[4];
};

struct sock_common {
    __u32 skc_daddr;
    __u16 skc_dport, skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_daddr;
};

struct sk_buff {
    __u16 transport_header, network_header;
    unsigned char *head;
};

struct sk_buff_head {
    struct sk_buff *next;
    __u32 qlen;
};

struct refcount_struct {
    atomic_t refs;
};

struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    struct socket_wq *sk_wq;
    struct socket *sk_socket;
    struct refcount_struct sk_wmem_alloc;
    __u32 sk_ack_backlog, sk_max_ack_backlog;
    __u16 sk_type, sk_protocol;
    __u8 sk_shutdown;
    __u8 sk_userlocks;
};

struct inet_sock {
    __u16 inet_sport;
};

struct inet_connection_sock {
    __u8 icsk_retransmits;
    struct {
        __u32 lrcvtime;
    } icsk_ack;
};

struct tcp_sock {
    __u32 rcv_nxt, copied_seq, snd_nxt, snd_una, snd_wl1;
    __u32 lsndtime, rcv_tstamp;
    __u32 data_segs_in, data_segs_out;
    __u64 bytes_sent, bytes_acked, bytes_received;
};

/* The struct sockaddr_un follows. */
struct unix_address {
    struct refcount_struct refcnt;
    int len;
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

#pragma clang attribute pop

#define SOCKET_COMMON(sk, field) BPF_CORE_READ(sk, __sk_common.field)

/* NULL for any other file. */
INLINE struct sock *file_socket(struct file *file) {
    struct socket *socket = BPF_CORE_READ(file, private_data);
    return socket && BPF_CORE_READ(socket, file) == file ? BPF_CORE_READ(socket, sk) : NULL;
}

INLINE __u32 file_type(struct file *file) {
    return BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
}

/* NULL if it is not open. */
INLINE struct file *task_file(struct task_struct *task, __u32 fd) {
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (fd >= BPF_CORE_READ(table, max_fds))
        return NULL;
    return (void *)kernel_word((__u64)BPF_CORE_READ(table, fd) + 8ULL * fd);
}
