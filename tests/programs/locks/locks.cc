// Blocks a thread for good on each of the standard library's ways to wait. Each is named for it.
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>

template <typename Wait> static void start(const char *name, Wait wait) {
    std::thread([=] {
        pthread_setname_np(pthread_self(), name);
        wait();
    }).detach();
}

int main() {
    std::mutex mutex, guard;
    std::timed_mutex timed;
    std::shared_mutex written, shared;
    std::condition_variable never;
    std::promise<void> unkept;
    std::scoped_lock held(mutex, timed, written);
    std::shared_lock reading(shared);

    start("mutex", [&] { mutex.lock(); });
    start("timed_mutex", [&] { return timed.try_lock_for(std::chrono::hours(1)); });
    start("read_lock", [&] { written.lock_shared(); });
    start("write_lock", [&] { shared.lock(); });
    start("condition", [&] {
        std::unique_lock lock(guard);
        never.wait(lock, [] { return false; });
    });
    start("channel", [&] { unkept.get_future().wait(); });
    start("join", [main = pthread_self()] { pthread_join(main, nullptr); });
    pause();
}
