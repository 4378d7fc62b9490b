// Blocks a thread for good on each of Abseil's ways to wait, all of which are built on its Mutex.
#include <absl/synchronization/blocking_counter.h>
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

template <typename Wait> static void start(const char *name, Wait wait) {
    std::thread([=] {
        pthread_setname_np(pthread_self(), name);
        wait();
        abort();
    }).detach();
}

int main() {
    absl::Mutex held, guard;
    absl::Notification unsent;
    absl::BlockingCounter counter(1);
    absl::CondVar never;
    bool ready = false;
    held.Lock();

    start("mutex", [&] { held.Lock(); });
    start("read_lock", [&] { held.ReaderLock(); });
    start("notification", [&] { unsent.WaitForNotification(); });
    start("timed_notice", [&] { return unsent.WaitForNotificationWithTimeout(absl::Hours(1)); });
    start("counter", [&] { counter.Wait(); });
    start("await", [&] {
        absl::MutexLock lock(&guard);
        guard.Await(absl::Condition(&ready));
    });
    start("condition", [&] {
        absl::MutexLock lock(&guard);
        never.Wait(&guard);
    });
    pause();
}
