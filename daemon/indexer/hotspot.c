#include "indexer/hotspot.h"

#include <errno.h>
#include <string.h>

#include "bpf/abi/hotspot.h"
#include "indexer/vm_tables.h"

#define VERSION_OLDEST 8
#define VERSION_NEWEST 25
#define FLAGS_MAX 4096
#define JAVA_FIELDS_MAX 256

#define CALL_STUB_RETURN "StubRoutines::_call_stub_return_address"
#define THREAD_CLASS                                                       \
    "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)] " \
    "SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]"

struct reading {
    struct vm_tables *tables;
    uint64_t base;
    unsigned version;
    const char *missing; /* the first thing that is needed and was not found */
    struct hotspot_layout layout;
};

static uint64_t needed(struct reading *reading, const char *names, bool exists, uint64_t value,
                       uint64_t most) {
    if (!exists || value > most)
        reading->missing = reading->missing ?: names;
    return value;
}

static uint16_t offset_of(struct reading *reading, const char *names) {
    struct vm_field field = vm_field(reading->tables, names);
    return needed(reading, names, field.exists, field.place, UINT16_MAX);
}

/* 0 if the VM lacks it. */
static uint16_t offset_if_any(const struct reading *reading, const char *names) {
    return vm_field(reading->tables, names).place;
}

static uint16_t size_of(struct reading *reading, const char *names) {
    uint64_t bytes = vm_type_bytes(reading->tables, names);
    return needed(reading, names, bytes, bytes, UINT16_MAX);
}

static uint32_t variable_of(struct reading *reading, const char *names) {
    struct vm_field field = vm_field(reading->tables, names);
    return needed(reading, names, field.exists, field.place - reading->base, UINT32_MAX);
}

static uint64_t value_of(const struct reading *reading, const char *names, size_t bytes) {
    struct vm_field field = vm_field(reading->tables, names);
    return field.exists ? vm_read(reading->tables, field.place, bytes) : 0;
}

/* Code */

static void read_heaps(struct reading *reading) {
    struct hotspot_layout *layout = &reading->layout;
    layout->heaps = variable_of(reading, "CodeCache::_heaps CodeCache::_heap");
    layout->has_many_heaps = vm_field(reading->tables, "CodeCache::_heaps").exists;
    layout->array_length = offset_of(reading, "GrowableArrayBase::_len GenericGrowableArray::_len");
    layout->array_items = offset_of(reading, "GrowableArray<int>::_data");
    uint16_t start = offset_of(reading, "VirtualSpace::_low_boundary");
    uint16_t memory = offset_of(reading, "CodeHeap::_memory");
    layout->heap_start = memory + start;
    layout->heap_end = memory + offset_of(reading, "VirtualSpace::_high_boundary");
    layout->heap_map = offset_of(reading, "CodeHeap::_segmap") + start;
    layout->heap_shift = offset_of(reading, "CodeHeap::_log2_segment_size");
    layout->block_bytes = size_of(reading, "HeapBlock");
    layout->block_used = offset_of(reading, "HeapBlock::Header::_used");
    layout->interpreter = variable_of(reading, "AbstractInterpreter::_code");
    layout->queue_start = offset_of(reading, "StubQueue::_stub_buffer");
    layout->queue_bytes = offset_of(reading, "StubQueue::_buffer_limit");
    layout->call_stub_return = variable_of(reading, CALL_STUB_RETURN);
}

/* Some versions have the address of a part, and others its offset. */
static struct blob_part part_of(struct reading *reading, const char *pointer, const char *offsets) {
    uint16_t at = offset_if_any(reading, pointer);
    return (struct blob_part){at, at ? 0 : offset_of(reading, offsets)};
}

static void read_blobs(struct reading *reading) {
    struct hotspot_layout *layout = &reading->layout;
    layout->blob_name = offset_of(reading, "CodeBlob::_name");
    layout->blob_bytes = offset_of(reading, "CodeBlob::_size");
    layout->blob_frame_words = offset_of(reading, "CodeBlob::_frame_size");
    layout->blob_frame_complete = offset_of(reading, "CodeBlob::_frame_complete_offset");
    layout->blob_method = offset_of(reading, "nmethod::_method CompiledMethod::_method");
    layout->blob_compile_id = offset_of(reading, "nmethod::_compile_id");
    layout->blob_original_ip = offset_of(reading, "nmethod::_orig_pc_offset");
    layout->code = part_of(reading, "CodeBlob::_code_begin", "CodeBlob::_code_offset");
    layout->deopt = part_of(reading, "CompiledMethod::_deopt_handler_begin",
                            "nmethod::_deopt_handler_offset nmethod::_deoptimize_offset");
    layout->deopt_handle =
        part_of(reading, "CompiledMethod::_deopt_mh_handler_begin",
                "nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset");
    layout->scopes =
        part_of(reading, "CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset");
    layout->descriptors.offset = offset_of(reading, "nmethod::_scopes_pcs_offset");

    uint16_t apart = offset_if_any(reading, "nmethod::_immutable_data");
    if (apart) {
        layout->descriptors.pointer = layout->scopes.pointer = apart;
        layout->descriptors_end = layout->scopes;
        layout->metadata.pointer = offset_of(reading, "CodeBlob::_mutable_data");
        layout->metadata.offset = offset_of(reading, "CodeBlob::_relocation_size");
    } else {
        layout->descriptors_end.offset = offset_of(reading, "nmethod::_dependencies_offset");
        layout->metadata.offset = offset_of(reading, "nmethod::_metadata_offset");
    }
    layout->descriptor_bytes = size_of(reading, "PcDesc");
    layout->descriptor_offset = offset_of(reading, "PcDesc::_pc_offset");
    layout->descriptor_scope = offset_of(reading, "PcDesc::_scope_decode_offset");
    /* The tables have neither of these. */
    layout->number_bias = reading->version >= 20;
    layout->frame_bytecode = reading->version >= 9 ? 64 : 56;
}

static void read_methods(struct reading *reading) {
    struct hotspot_layout *layout = &reading->layout;
    layout->method_const = offset_of(reading, "Method::_constMethod");
    layout->const_pool = offset_of(reading, "ConstMethod::_constants");
    layout->const_name = offset_of(reading, "ConstMethod::_name_index");
    layout->const_code_bytes = offset_of(reading, "ConstMethod::_code_size");
    layout->const_flags = offset_of(reading, "ConstMethod::_flags ConstMethod::_flags._flags");
    layout->const_bytes = size_of(reading, "ConstMethod");
    layout->pool_class = offset_of(reading, "ConstantPool::_pool_holder");
    layout->pool_bytes = size_of(reading, "ConstantPool");
    layout->class_name = offset_of(reading, "Klass::_name");
    layout->source_index = offset_of(
        reading, "InstanceKlass::_source_file_name_index ConstantPool::_source_file_name_index");
    layout->source_is_in_class =
        vm_field(reading->tables, "InstanceKlass::_source_file_name_index").exists;
    layout->symbol_length = offset_of(reading, "Symbol::_length");
    layout->symbol_text = offset_of(reading, "Symbol::_body");
}

/* Locks */

static void read_monitors(struct reading *reading) {
    struct hotspot_layout *layout = &reading->layout;
    layout->thread_os = offset_of(reading, "JavaThread::_osthread Thread::_osthread");
    layout->os_pthread = offset_of(reading, "OSThread::_pthread_id");
    layout->os_tid = offset_of(reading, "OSThread::_thread_id");
    layout->thread_stack_end = offset_of(reading, "JavaThread::_stack_base");
    layout->thread_stack_bytes = offset_of(reading, "JavaThread::_stack_size");
    layout->thread_monitor =
        offset_of(reading, "JavaThread::_current_pending_monitor Thread::_current_pending_monitor");
    layout->monitor_owner = offset_of(reading, "ObjectMonitor::_owner");
    layout->monitor_object = offset_of(reading, "ObjectMonitor::_object");
    layout->monitor_stack_lock = offset_if_any(reading, "ObjectMonitor::_stack_locker");
    layout->thread_owner_id = offset_if_any(reading, "JavaThread::_monitor_owner_id");
    uint16_t locks = offset_if_any(reading, "JavaThread::_lock_stack");
    if (locks) {
        layout->thread_locks_top = locks + offset_of(reading, "LockStack::_top");
        layout->thread_locks = locks + offset_of(reading, "LockStack::_base[0]");
    }
}

static bool flag_is_set(struct reading *reading, const char *name) {
    struct vm_tables *tables = reading->tables;
    uint64_t flag = value_of(reading, "JVMFlag::flags Flag::flags", 8);
    uint64_t count = value_of(reading, "JVMFlag::numFlags Flag::numFlags", 8);
    uint16_t bytes = size_of(reading, "JVMFlag Flag");
    uint16_t name_at = offset_of(reading, "JVMFlag::_name Flag::_name");
    uint16_t value_at = offset_of(reading, "JVMFlag::_addr Flag::_addr");
    for (size_t i = 0; i < MIN(count, FLAGS_MAX); i++, flag += bytes) {
        struct vm_text found =
            vm_read_text(tables, vm_read(tables, flag + name_at, 8), strlen(name) + 1);
        if (strcmp(found.text, name) == 0)
            return vm_read(tables, vm_read(tables, flag + value_at, 8), 1);
    }
    return false;
}

/* As hotspot_read_number() in the walker. */
static uint32_t read_number(const struct reading *reading, uint64_t *at) {
    uint32_t number = 0;
    for (unsigned i = 0, byte = UINT8_MAX; i < 5 && byte >= 192; i++) {
        byte = vm_read(reading->tables, (*at)++, 1);
        number += (byte - reading->layout.number_bias) << 6 * i;
    }
    return number;
}

static void note_thread_field(struct reading *reading, uint64_t pool, uint32_t name_index,
                              uint32_t offset) {
    struct hotspot_layout *layout = &reading->layout;
    uint64_t symbol =
        vm_read(reading->tables, pool + layout->pool_bytes + 8ULL * name_index, 8) & ~1ULL;
    struct vm_text name = vm_read_text(reading->tables, symbol + layout->symbol_text,
                                       vm_read(reading->tables, symbol + layout->symbol_length, 2));
    if (strcmp(name.text, "parkBlocker") == 0)
        layout->object_blocker = offset;
    if (strcmp(name.text, "eetop") == 0)
        layout->object_thread = offset;
}

/* Up to JDK 20, a field is six 16-bit words: its name is the second, and the last two hold its
 * offset above two bits. Later it is five numbers, and one more for each of three flags. */
static void read_thread_fields(struct reading *reading) {
    enum {
        FLAGS_WITH_NUMBER = 1 | 4 | 16
    };
    struct vm_tables *tables = reading->tables;
    uint64_t class = value_of(reading, THREAD_CLASS, 8);
    uint64_t pool = vm_read(tables, class + offset_of(reading, "InstanceKlass::_constants"), 8);
    uint16_t count_at = offset_if_any(reading, "InstanceKlass::_java_fields_count");
    uint16_t fields_at =
        offset_of(reading, "InstanceKlass::_fields InstanceKlass::_fieldinfo_stream");
    uint64_t at = vm_read(tables, class + fields_at, 8) + offset_of(reading, "Array<u1>::_data");
    uint32_t count = count_at ? vm_read(tables, class + count_at, 2) : read_number(reading, &at);
    if (!count_at)
        read_number(reading, &at); /* of the fields that the VM has added */
    for (uint32_t i = 0; i < MIN(count, JAVA_FIELDS_MAX); i++) {
        if (count_at) {
            note_thread_field(reading, pool, vm_read(tables, at + 2, 2),
                              vm_read(tables, at + 8, 4) >> 2);
            at += 12;
            continue;
        }
        uint32_t numbers[5];
        for (size_t n = 0; n < LENGTH(numbers); n++)
            numbers[n] = read_number(reading, &at);
        note_thread_field(reading, pool, numbers[0], numbers[2]);
        for (int more = __builtin_popcount(numbers[4] & FLAGS_WITH_NUMBER); more--;)
            read_number(reading, &at);
    }
}

/* ZGC and Shenandoah leave references to old copies of objects, in which a lock may have an old
 * owner. */
static void read_references(struct reading *reading) {
    struct hotspot_layout *layout = &reading->layout;
    read_thread_fields(reading);
    layout->thread_object = offset_of(reading, "JavaThread::_threadObj");
    layout->object_is_handle = reading->version >= 16;
    bool has_zgc = flag_is_set(reading, "UseZGC");
    layout->pointers_are_coloured =
        has_zgc && (reading->version >= 24 || flag_is_set(reading, "ZGenerational"));
    if (has_zgc || flag_is_set(reading, "UseShenandoahGC") || !layout->object_blocker ||
        !layout->object_thread)
        return;
    layout->reference_bytes = flag_is_set(reading, "UseCompressedOops") ? 4 : 8;
    if (layout->reference_bytes == 8)
        return;
    layout->reference_base = value_of(
        reading,
        "CompressedOops::_base CompressedOops::_narrow_oop._base Universe::_narrow_oop._base", 8);
    layout->reference_shift = value_of(
        reading,
        "CompressedOops::_shift CompressedOops::_narrow_oop._shift Universe::_narrow_oop._shift",
        4);
}

/* The VM has made its code cache, and loaded its first classes. */
static bool is_ready(int memory_fd, const struct hotspot_request *request) {
    AUTO(vm_tables) *tables = vm_tables_read(memory_fd, request->fields_at, request->types_at);
    const struct reading reading = {.tables = tables};
    return value_of(&reading, CALL_STUB_RETURN, 8) &&
           (!vm_field(tables, THREAD_CLASS).exists || value_of(&reading, THREAD_CLASS, 8));
}

int hotspot_describe(int memory_fd, const struct hotspot_request *request,
                     struct runtime_report *ret) {
    if (!is_ready(memory_fd, request))
        return -EAGAIN;
    /* The first reading may have begun before the constructors ended. */
    AUTO(vm_tables) *tables = vm_tables_read(memory_fd, request->fields_at, request->types_at);
    struct reading reading = {.tables = tables, .base = request->base};
    /* JDK 8 has the last VM with numbers of its own, 25.N, and none for its security updates. */
    unsigned major = value_of(&reading, "Abstract_VM_Version::_vm_major_version", 4);
    unsigned minor = value_of(&reading, "Abstract_VM_Version::_vm_minor_version", 4);
    struct vm_field update = vm_field(tables, "Abstract_VM_Version::_vm_security_version");
    reading.version = update.exists ? major : major == 25 ? 8 : 7;
    *ret = (struct runtime_report){0};
    snprintf(ret->version, sizeof(ret->version), "%u.0.%u", reading.version,
             update.exists ? (unsigned)vm_read(tables, update.place, 4) : minor);

    read_heaps(&reading);
    read_blobs(&reading);
    read_methods(&reading);
    read_monitors(&reading);
    read_references(&reading);
    if (reading.version < VERSION_OLDEST || reading.version > VERSION_NEWEST)
        snprintf(ret->problem, sizeof(ret->problem), "only HotSpot %d to %d are supported",
                 VERSION_OLDEST, VERSION_NEWEST);
    else if (reading.missing)
        snprintf(ret->problem, sizeof(ret->problem), "its tables lack %.*s",
                 (int)strcspn(reading.missing, " "), reading.missing);
    memcpy(ret->entry.layout, &reading.layout, sizeof(reading.layout));
    return 0;
}
