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
static const char *const allocators[] = {
    "*Heap::collect*",
    "*Heap::try_collect*",
    "*Heap::do_collection_pause*",
    "*Heap::mem_allocate*",
    "*Heap::attempt_allocation*",
    "*Policy::mem_allocate*",
    "*::satisfy_failed_metadata_allocation*",
    "*PageAllocator::alloc_page_*",
    "*Thread::handle_alloc_failure*",
    "GC*ocker::stall_until_clear*",
    "GC*ocker::jni_lock*",
    "JVM_GC",
    NULL,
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
    {"java.util.concurrent.ThreadPoolExecutor.getTask", REASON_IDLE},
    {"java.util.concurrent.ForkJoinPool.awaitWork", REASON_IDLE},
    {"java.util.TimerThread.mainLoop", REASON_IDLE},
    {"java.lang.ref.Reference.waitForReferencePendingList", REASON_IDLE},
    {"java.lang.ref.Reference.tryHandlePending", REASON_IDLE},
    {"java.lang.ref.ReferenceQueue.remove*", REASON_IDLE},
    {0},
};

/* Libraries that wait by those methods for what is a lock's, or a pool's, purpose. */
static const struct wait_frame library_methods[] = {
    {"com.zaxxer.hikari.util.ConcurrentBag.borrow", REASON_LOCK},
    {"org.apache.tomcat.jdbc.pool.FairBlockingQueue.poll", REASON_LOCK},
    {"org.apache.*.pool2.impl.LinkedBlockingDeque.*First", REASON_LOCK},
    {"org.apache.tomcat.util.threads.TaskQueue.*", REASON_IDLE},
    {"org.eclipse.jetty.util.BlockingArrayQueue.*", REASON_IDLE},
    {0},
};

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

static const struct frame *frame_at(const struct profile *profile, uint32_t stack) {
    return &profile->frames.items[profile->stacks.items[stack].frame];
}

static bool is_platform(const char *method) {
    return name_is_any(method, LIST("java.*", "jdk.*", "sun.*"));
}

static enum reason explain_by_methods(const struct profile *profile, uint32_t stack) {
    enum reason reason = REASON_CONDITION;
    for (int i = 0; stack && i < METHODS_READ; i++, stack = profile->stacks.items[stack].parent) {
        const char *name = profile_string(profile, frame_at(profile, stack)->name);
        if (!is_platform(name))
            return reason_of(name, library_methods) ?: reason;
        reason = reason_of(name, methods) ?: reason;
    }
    return reason;
}

enum reason java_explain_wait(const struct profile *profile, uint32_t stack, enum reason reason) {
    if (reason != REASON_CONDITION && reason != REASON_LOCK && reason != REASON_SLEEP)
        return reason;
    enum reason in_vm = REASON_NONE;
    bool is_vm_thread = false, is_working = false;
    for (stack = profile_user_stack(profile, stack);
         stack && frame_at(profile, stack)->kind == FRAME_NATIVE;
         stack = profile->stacks.items[stack].parent) {
        const char *name = profile_string(profile, frame_at(profile, stack)->name);
        in_vm = name_is_any(name, allocators) ? REASON_GC : in_vm ?: reason_of(name, vm_frames);
        is_vm_thread |= name_is_any(name, LIST("thread_native_entry", "java_start"));
        is_working |= name_is_any(name, LIST("VM_*", "SafepointSynchronize::begin", "*Task::work"));
    }
    /* The VM's own threads have no methods. Nobody waits for them but through a safepoint. */
    if (!stack)
        return is_vm_thread && !is_working && reason != REASON_LOCK ? REASON_IDLE : reason;
    return in_vm ?: reason == REASON_CONDITION ? explain_by_methods(profile, stack) : reason;
}

bool java_is_collecting(const struct profile *profile, uint32_t stack) {
    for (; stack && frame_at(profile, stack)->kind != FRAME_JIT;
         stack = profile->stacks.items[stack].parent)
        if (name_is_any(profile_string(profile, frame_at(profile, stack)->name), collections))
            return true;
    return false;
}
