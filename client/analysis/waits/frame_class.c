#include "client/analysis/waits/frame_class.h"

#include <fnmatch.h>
#include <string.h>

#include "profile/defects.h"

// clang-format off
static const char *const generic_kernel_functions[] = {
    "*schedule*", "*_cond_resched*", "entry_SYSCALL*", "do_syscall_64", "x64_sys_call", "asm_*",
    "ret_from_fork*", "kthread", "*irq_exit*", "irqentry_*", "*exit_to_user_mode*", "*sysvec_*",
    "*common_interrupt", "*softirq*", "*wake_up*", "*wake*_function", "wake_*", "complete",
    "swake_*", "*bit_wait*", "*wait_on_bit*", "*wait_for_completion*", "*wait_for_common*",
    "folio_wait_bit*", "wait_woken", "*mutex_lock*", "rwsem_*", "down_*", "__down*", "*_spin_*",
    "fred_*",
    NULL,
};

static const char *const generic_modules[] = {
    "libc.so*", "libc-*", "ld-*", "libpthread*", "libstdc++*", "libc++*", "libgcc_s*", "libstd-*",
    "libjvm.so", "libjli.so", "libnio.so", "\\[vdso\\]", NULL,
};

static const char *const generic_functions[] = {
    /* The C library, in a static program. */
    "_start", "__libc_*", "start_thread", "*clone3", "__clone", "syscall", "*pthread_*", "*lll_*",
    "__futex_*", "__GI_*", "__syscall_*",
    /* C++ and Rust. */
    "std::*", "<std::*", "core::*", "<core::*", "<alloc::*", "__gthread_*", "__rust_*",
    "parking_lot*", "<parking_lot*", "lock_api::*", "<lock_api::*", "absl::*", "AbslInternal*",
    /* Go and Java. */
    "runtime.chan*", "runtime.select*", "runtime.semacquire*", "runtime.netpollblock", "runtime.block",
    "sync.*", "internal/sync.*", "internal/poll.*", "time.Sleep", "\\[parked *",
    "runtime.futex*", "runtime.mstart*", "runtime.mcall*", "runtime.goexit*", "runtime.main",
    "*syscall.*", "internal/runtime/syscall*", "java.util.concurrent.*", "jdk.internal.*", "java.lang.Thread.*",
    "java.lang.Object.wait*", "sun.nio.*",
    /* V8. */
    "Builtins*",
    /* Python. */
    "* (threading.py)", "* (queue.py)", "* (selectors.py)", "* (socket.py)", "* (ssl.py)",
    /* postgres. */
    "WaitEventSetWait*", "WaitLatch*", "SetLatch", "PGSemaphore*",
    NULL,
};

/* What Java generates between a call and a lambda's method. */
static const char *const glue_functions[] = {"java.lang.invoke.*", "*$$Lambda.*", NULL};

/* In those modules, what tells the work of a JVM's own threads. */
static const char *const telling_functions[] = {
    "VM_*::doit", "*Task::work", "*Task::do_it", "SafepointSynchronize::begin", "*Compiler::compile_method", NULL,
};

/* Of modules and of source files. These come first: Python's packages lie in its own folder. */
static const char *const library_paths[] = {
    "*/gems/*", "*/vendor_ruby/*",
    "*.so", "*.so.*", "*.node", "*/site-packages/*", "*/dist-packages/*", "*/node_modules/*",
    "*/.cargo/registry/*", "*/pkg/mod/*", "*/vendor/*.php", "/usr/share/php/*", NULL,
};

static const char *const runtime_paths[] = {
    "*/lib/python3*/*.py", "*/lib64/python3*/*.py", "*/[Pp]ython-3*/Lib/*.py", "<frozen *", "node:*",
    "*/ruby/[0-9]*.rb", "<internal:*", "/rustc/*", "/usr/include/*", NULL,
};

/* Java's paths tell no more than its names, and Go and Rust link their libraries into the executable. */
static const char *const library_functions[] = {
    "org.apache.*", "org.springframework.*", "org.eclipse.*", "org.hibernate.*", "org.jboss.*",
    "org.postgresql.*", "org.mariadb.*", "com.mysql.*", "oracle.*", "com.mongodb.*", "com.zaxxer.*",
    "com.google.*", "com.fasterxml.*", "ch.qos.logback.*", "io.netty.*", "io.grpc.*", "io.lettuce.*",
    "redis.clients.*", "okhttp3.*", "okio.*", "reactor.*", "jakarta.*",
    "golang.org/*", "google.golang.org/*",
    "tokio::*", "<tokio::*", "mio::*", "hyper::*", "reqwest::*", "crossbeam*", "rayon*", "boost::*",
    NULL,
};

static const char *const runtime_functions[] = {
    "java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*", "kotlin.*", "kotlinx.*", "scala.*",
    /* Go. */
    "runtime.*", "runtime/*", "internal/*", "vendor/*", "os.*", "os/*", "io.*", "io/*", "net.*",
    "net/*", "sync.*", "time.*", "bufio.*", "bytes.*", "fmt.*", "log.*", "log/*", "context.*",
    "reflect.*", "path/*", "crypto/*", "database/sql*", "encoding/*", "compress/*", "archive/*",
    "text/*", "html/*", "mime/*", "_cgo_*",
    NULL,
};
// clang-format on

/* In a UTF-8 locale fnmatch() first converts both strings, so rule out most patterns without it:
 * by their first character, and then by all that comes before a wildcard. */
static bool may_match(const char *text, const char *pattern) {
    bool anywhere = *pattern == '*';
    pattern += anywhere;
    if (*pattern == '\\')
        return true;
    if (!anywhere)
        return *text == *pattern && strncmp(text, pattern, strcspn(pattern, "*[")) == 0;
    for (; (text = strchr(text, *pattern)); text++)
        if (strncmp(text, pattern, strcspn(pattern, "*[")) == 0)
            return true;
    return false;
}

static bool matches_any(const char *text, const char *const *patterns) {
    for (; *patterns; patterns++)
        if (may_match(text, *patterns) && fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

/* A JIT compiler's stubs, such as "vtable chunks", are in no class and have no source. */
static bool is_stub(const struct profile *profile, const struct frame *frame) {
    return frame->kind == FRAME_JIT && !frame->file &&
           !strchr(profile_string(profile, frame->name), '.');
}

/* A perf map may give such names to the program's own code too. */
static bool is_vm_stub(const struct profile *profile, const struct frame *frame) {
    const char *const words[] = {"*stub*",  "*Stub*",    "*_blob", "*Blob",
                                 "*_Java*", "*adapters", NULL};
    return is_stub(profile, frame) && matches_any(profile_string(profile, frame->name), words);
}

bool frame_is_nameless_or_glue(const struct profile *profile, const struct frame *frame) {
    const char *name = profile_string(profile, frame->name);
    return frame->nameless || strcmp(name, MARKER_PARKED) == 0 ||
           (frame->kind == FRAME_JIT && matches_any(name, glue_functions));
}

bool frame_is_global_lock(const struct profile *profile, const struct frame *frame) {
    const char *name = profile_string(profile, frame->name);
    return strcmp(name, "[GIL]") == 0 || strcmp(name, "[GVL]") == 0;
}

bool frame_is_of_vm(const struct profile *profile, const struct frame *frame) {
    const char *path = profile_string(profile, profile->modules.items[frame->module].path);
    return is_vm_stub(profile, frame) || strcmp(basename(path), "libjvm.so") == 0;
}

enum frame_rank frame_rank_of(const struct profile *profile, const struct frame *frame) {
    const char *name = profile_string(profile, frame->name);
    const char *path = profile_string(profile, profile->modules.items[frame->module].path);
    if (frame->kind == FRAME_KERNEL)
        return matches_any(name, generic_kernel_functions) ? RANK_KERNEL_GENERIC : RANK_KERNEL;
    if ((matches_any(basename(path), generic_modules) && !matches_any(name, telling_functions)) ||
        matches_any(name, generic_functions) || matches_any(name, glue_functions) ||
        is_vm_stub(profile, frame) || frame_is_global_lock(profile, frame))
        return RANK_GENERIC;
    if (frame->kind == FRAME_MARKER)
        return RANK_MARKER;
    if (frame->nameless)
        return RANK_NAMELESS;
    bool managed = frame->kind == FRAME_JIT || frame->kind == FRAME_INTERPRETED;
    return managed ? RANK_MANAGED : RANK_NATIVE;
}

enum frame_origin frame_origin_of(const struct profile *profile, const struct frame *frame) {
    const char *name = profile_string(profile, frame->name);
    const char *module = profile_string(profile, profile->modules.items[frame->module].path);
    const char *file = profile_string(profile, frame->file);
    /* Only compiled code has a package in its name: "time.sleep (app.py)" is not Go's. */
    bool has_source = frame->kind == FRAME_INTERPRETED ||
                      (frame->kind == FRAME_JIT && *file && text_ends(text_of(name), ")"));
    if (matches_any(module, library_paths) || matches_any(file, library_paths) ||
        (!has_source && matches_any(name, library_functions)))
        return ORIGIN_LIBRARY;
    if (frame_is_builtin(frame) || matches_any(file, runtime_paths) ||
        (!has_source && matches_any(name, runtime_functions)))
        return ORIGIN_RUNTIME;

    /* The script that pip or gem writes to start an installed program is not that program. */
    bool launcher =
        (text_starts(text_of(name), "<module> ") || text_starts(text_of(name), "<main> ")) &&
        strstr(file, "/bin/");
    return is_stub(profile, frame) || launcher || (frame->nameless && !*module) ? ORIGIN_RUNTIME
                                                                                : ORIGIN_PROGRAM;
}
