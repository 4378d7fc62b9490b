/* Why a Java thread waits. The VM parks threads in one way for all purposes, so only the functions
 * and methods that led there tell. */
#include <fnmatch.h>
#include <string.h>

#include "runtimes/java.h"

/* A method further from the wait than this says little about it. */
#define METHODS_READ 12

struct wait_frame {
    const char *pattern;
    enum reason reason;
};

#define LOCKS "java.util.concurrent.locks."

/* Of the VM's own functions, from the leaf, the first that has a row decides. */
static const struct wait_frame vm_frames[] = {
    {"SafepointSynchronize::block*", REASON_SAFEPOINT},
    {"SafepointSynchronize::handle_polling*", REASON_SAFEPOINT},
    {"SafepointMechanism::*", REASON_SAFEPOINT},
    {"ThreadSafepointState::handle_polling*", REASON_SAFEPOINT},
    {"VMThread::execute*", REASON_SAFEPOINT},
    {"ObjectMonitor::*nter*", REASON_LOCK},
    {"ObjectSynchronizer::*enter*", REASON_LOCK},
    {"InstanceKlass::initialize_impl*", REASON_LOCK},
    {0},
};

/* Under any of these, a thread waits for memory that only a collection can give it. */
static const char *const collection_requests[] = {
    "*Heap::collect*",
    "*Heap::try_collect*",
    "*Heap::do_collection_pause*",
    "*PageAllocator::alloc_page_stall*",
    "*Thread::handle_alloc_failure*",
    "GC*ocker::stall_until_clear*",
    "GC*ocker::jni_lock*",
    "JVM_GC",
    NULL,
};

/* These ask the VM's thread for nothing but collections. They also take the heap's lock, which is
 * held during one, and by other threads that allocate. */
static const char *const allocators[] = {
    "*Heap::mem_allocate*",        "*Heap::attempt_allocation*",
    "*Policy::mem_allocate*",      "*::satisfy_failed_metadata_allocation*",
    "*PageAllocator::alloc_page*", NULL,
};

/* The VM's operations that stop all threads for its collectors. */
static const char *const collections[] = {
    "VM_G1*",          "VM_ParallelGC*", "VM_ParallelCollect*",
    "VM_Gen*Collect*", "VM_Serial*",     "VM_CMS*",
    "VM_CGC*",         "VM_Z*",          "VM_X*",
    "VM_Shenandoah*",  "VM_CollectFor*", NULL,
};

/* Of the methods from the leaf up to the first of the program's own, the last that has a row
 * decides. */
static const struct wait_frame methods[] = {
    {"java.lang.Thread.sleep*", REASON_SLEEP},
    {"java.lang.Thread.join", REASON_CHILD},
    {"java.lang.*Process*.waitFor", REASON_CHILD},
    {LOCKS "*Lock.lock*", REASON_LOCK},
    {LOCKS "*Lock.tryLock", REASON_LOCK},
    {LOCKS "StampedLock.acquire*", REASON_LOCK},
    {"java.util.TimerThread.mainLoop", REASON_IDLE},
    {"java.lang.ref.Reference.waitForReferencePendingList", REASON_IDLE},
    {"java.lang.ref.Reference.tryHandlePending", REASON_IDLE},
    {"java.lang.ref.ReferenceQueue.remove*", REASON_IDLE},
    {0},
};

/* Pools of connections, whose waits serve as a lock's do. */
static const struct wait_frame library_methods[] = {
    {"com.zaxxer.hikari.util.ConcurrentBag.borrow", REASON_LOCK},
    {"org.apache.tomcat.jdbc.pool.FairBlockingQueue.poll", REASON_LOCK},
    {"org.apache.*.pool2.impl.LinkedBlockingDeque.*First", REASON_LOCK},
    {0},
};

/* Where a worker fetches its next job, through whatever queue. Libraries copy the platform's pools
 * into packages of their own. */
static const char *const job_fetchers[] = {
    "*.ThreadPoolExecutor.getTask",
    "*.ForkJoinPool.awaitWork",
    "*.netty.util.concurrent.*EventExecutor.takeTask",
    "org.eclipse.jetty.util.thread.QueuedThreadPool*.idleJobPoll",
    "org.eclipse.jetty.util.thread.*$ReservedThread.reservedWait",
    "org.eclipse.jetty.util.thread.*$ReservedThread.waitForTask",
    "org.eclipse.jetty.util.BlockingArrayQueue.take",
    "org.eclipse.jetty.util.BlockingArrayQueue.poll",
    NULL,
};

/* These run the jobs too, so a worker is idle only if they park it themselves. */
static const char *const worker_loops[] = {"*.ForkJoinPool.runWorker", NULL};

static bool name_matches(const char *name, const char *pattern) {
    return (*pattern == '*' || *pattern == *name) && fnmatch(pattern, name, 0) == 0;
}

static enum reason reason_of(const char *name, const struct wait_frame *rows) {
    while (rows->pattern && !name_matches(name, rows->pattern))
        rows++;
    return rows->reason;
}

static bool name_is_any(const char *name, const char *const *patterns) {
    while (*patterns && !name_matches(name, *patterns))
        patterns++;
    return *patterns;
}

static bool is_platform(const char *method) {
    return name_is_any(method, LIST("java.*", "jdk.*", "sun.*"));
}

static bool awaits_job(const struct profile *profile, uint32_t stack) {
    const char *callee = "";
    for (int i = 0; stack && i < METHODS_READ; i++, stack = profile->stacks.items[stack].parent) {
        const char *name = profile_leaf_name(profile, stack);
        if (name_is_any(name, job_fetchers) ||
            (name_is_any(name, worker_loops) && name_matches(callee, LOCKS "LockSupport.park*")))
            return true;
        callee = name;
    }
    return false;
}

static enum reason explain_by_methods(const struct profile *profile, uint32_t stack) {
    enum reason reason = REASON_CONDITION;
    for (int i = 0; stack && i < METHODS_READ; i++, stack = profile->stacks.items[stack].parent) {
        const char *name = profile_leaf_name(profile, stack);
        if (!is_platform(name))
            return reason_of(name, library_methods) ?: reason;
        reason = reason_of(name, methods) ?: reason;
    }
    return reason;
}

/* A user stack without the native frames at its leaf. */
static uint32_t innermost_method(const struct profile *profile, uint32_t stack) {
    while (stack && profile_leaf(profile, stack)->kind == FRAME_NATIVE)
        stack = profile->stacks.items[stack].parent;
    return stack;
}

/* Whether one of those native frames has such a name. */
static bool is_under(const struct profile *profile, uint32_t stack, const char *const *patterns) {
    for (uint32_t end = innermost_method(profile, stack); stack != end;
         stack = profile->stacks.items[stack].parent)
        if (name_is_any(profile_leaf_name(profile, stack), patterns))
            return true;
    return false;
}

static enum reason explain_by_vm_frames(const struct profile *profile, uint32_t stack) {
    bool allocates = is_under(profile, stack, allocators);
    if (is_under(profile, stack, collection_requests) ||
        (allocates && is_under(profile, stack, LIST("VMThread::execute*"))))
        return REASON_GC;
    enum reason reason = REASON_NONE;
    for (uint32_t end = innermost_method(profile, stack); stack != end && !reason;
         stack = profile->stacks.items[stack].parent)
        reason = reason_of(profile_leaf_name(profile, stack), vm_frames);
    return reason ?: allocates ? REASON_LOCK : REASON_NONE;
}

/* Nobody waits for the VM's own threads but through a safepoint. */
static bool is_resting_vm_thread(const struct profile *profile, uint32_t stack) {
    return is_under(profile, stack, LIST("thread_native_entry", "java_start")) &&
           !is_under(profile, stack, LIST("VM_*", "SafepointSynchronize::begin", "*Task::work"));
}

enum reason java_explain_wait(const struct profile *profile, uint32_t stack, enum reason reason) {
    if (reason != REASON_CONDITION && reason != REASON_LOCK && reason != REASON_SLEEP)
        return reason;
    stack = profile_user_stack(profile, stack);
    uint32_t method = innermost_method(profile, stack);
    if (!method)
        return reason != REASON_LOCK && is_resting_vm_thread(profile, stack) ? REASON_IDLE : reason;
    enum reason in_vm = explain_by_vm_frames(profile, stack);
    if (in_vm)
        return in_vm;
    if (awaits_job(profile, method))
        return REASON_IDLE;
    return reason == REASON_CONDITION ? explain_by_methods(profile, method) : reason;
}

unsigned java_stack_traits(const struct profile *profile, uint32_t stack) {
    stack = profile_user_stack(profile, stack);
    return (is_under(profile, stack, collections) ? STACK_COLLECTS : 0) |
           (is_under(profile, stack, allocators) ? STACK_ALLOCATES : 0) |
           (is_under(profile, stack, LIST("Object*::*nter*")) ? STACK_RETRIES : 0);
}
