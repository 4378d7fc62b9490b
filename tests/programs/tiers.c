/* tiers: a client process calls a server process over loopback TCP. For each call the server needs
 * a lock, which its indexer thread holds for long stretches of computing. A ticker only sleeps, on
 * the CPU of a bystander that only spins. It runs until it is killed. */
#include <netinet/in.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "workload.h"

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;

FRAME void index_rebuild(void) {
    pthread_mutex_lock(&index_lock);
    burn_ns(150 * NS_PER_MS);
    pthread_mutex_unlock(&index_lock);
}

FRAME void *indexer(void *unused) {
    for (;; sleep_ns(80 * NS_PER_MS))
        index_rebuild();
    return unused;
}

FRAME void index_find(void) {
    pthread_mutex_lock(&index_lock);
    pthread_mutex_unlock(&index_lock);
}

FRAME void handle_request(int fd) {
    index_find();
    if (write(fd, "r", 1) != 1)
        exit(1);
}

FRAME void serve(int fd) {
    for (char request; read(fd, &request, 1) == 1;)
        handle_request(fd);
}

FRAME void call_server(int fd) {
    char reply;
    if (write(fd, "q", 1) != 1 || read(fd, &reply, 1) != 1)
        exit(1);
}

FRAME void *ticker(void *unused) {
    for (;;)
        sleep_ns(15 * NS_PER_MS);
    return unused;
}

static void start_bystander(void) {
    pthread_setname_np(pthread_self(), "bystander");
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) || setpriority(PRIO_PROCESS, 0, 0))
        abort();
    thread_start("ticker", ticker, NULL);
    for (;;)
        burn_ns(NS_PER_MS);
}

int main(void) {
    if (fork() == 0)
        start_bystander();

    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || client < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) ||
        listen(listener, 1) || connect(client, (struct sockaddr *)&address, sizeof(address)))
        abort();
    if (fork() == 0) {
        pthread_setname_np(pthread_self(), "server");
        thread_start("indexer", indexer, NULL);
        serve(accept(listener, NULL, NULL));
        return 0;
    }
    pthread_setname_np(pthread_self(), "client");
    for (;; sleep_ns(20 * NS_PER_MS))
        call_server(client);
}
