/* Blocks threads for good on GLib's mutex and conditions. A condition's futex counts its signals,
 * so after two it has the value of a contended mutex. */
#include <unistd.h>

#include "../workload.h"

/* Declared here, so that the library is enough. */
typedef struct {
    void *words[2];
} GMutex, GCond;
void g_mutex_lock(GMutex *mutex);
void g_cond_signal(GCond *condition);
void g_cond_wait(GCond *condition, GMutex *mutex);

static void *take(void *mutex) {
    g_mutex_lock(mutex);
    abort();
}

static void *await(void *condition) {
    GMutex guard = {0};
    g_mutex_lock(&guard);
    for (;;)
        g_cond_wait(condition, &guard);
    return NULL;
}

int main(void) {
    static GMutex held;
    static GCond conditions[4];
    g_mutex_lock(&held);
    thread_start("mutex", take, &held);
    for (int signals = 0; signals < 4; signals++) {
        char name[16];
        snprintf(name, sizeof(name), "signalled%d", signals);
        for (int i = 0; i < signals; i++)
            g_cond_signal(&conditions[signals]);
        thread_start(name, await, &conditions[signals]);
    }
    pause();
}
