/* A stripped program has no names for its variables, but it has those of its functions, and a
 * descriptor for each type that it allocates. The layouts of those are in Go's
 * internal/abi/type.go, and that of the build's information is in debug/buildinfo. */
#include "indexer/golang_layout.h"

#include "base/text.h"
#include "indexer/arch/arch.h"

#define TYPE_KIND_OFFSET 23
#define TYPE_KIND_MASK 31
#define TYPE_KIND_STRUCT 25
#define STRUCT_FIELDS_OFFSET 56
#define FIELD_BYTES 24
#define FIELDS_MAX 256
#define BUILD_INFO_HEADER_BYTES 32
#define REFERENCES_MAX 16

static const char *const client_functions[] = {
    "net/http.(*persistConn).roundTrip",
    "net/http.(*http2ClientConn).roundTrip",
    "net/http.(*http2ClientConn).RoundTrip",
    "net/http/internal/http2.(*ClientConn).roundTrip",
    "golang.org/x/net/http2.(*ClientConn).roundTrip",
    "golang.org/x/net/http2.(*ClientConn).RoundTrip",
};
_Static_assert(LENGTH(client_functions) == GOLANG_CLIENTS_MAX, "each has a place");

static struct range function_named(const struct functions *functions, const char *name) {
    VECTOR_FOREACH(function, &functions->all)
        if (function->origin == ORIGIN_RUNTIME && strcmp(function->name, name) == 0)
            return (struct range){function->start, function->end};
    return (struct range){0};
}

/* Types */

struct field {
    uint64_t type; /* 0 if there is no such field */
    uint64_t offset;
};

static uint64_t number_at(const struct binary *binary, uint64_t address, size_t size) {
    struct cursor bytes = binary_bytes_at(binary, address);
    return cursor_uint(&bytes, size);
}

/* Text after its length. */
static struct text counted_text(struct cursor bytes) {
    bytes = cursor_take(&bytes, cursor_uleb(&bytes));
    return bytes.at ? (struct text){(const char *)bytes.at, cursor_left(&bytes)} : text_of("");
}

static struct field field_named(const struct binary *binary, uint64_t type, const char *name) {
    if ((number_at(binary, type + TYPE_KIND_OFFSET, 1) & TYPE_KIND_MASK) != TYPE_KIND_STRUCT)
        return (struct field){0};
    uint64_t field = binary_pointer_at(binary, type + STRUCT_FIELDS_OFFSET);
    uint64_t count = MIN(number_at(binary, type + STRUCT_FIELDS_OFFSET + 8, 8), FIELDS_MAX);
    for (; count--; field += FIELD_BYTES)
        /* A byte of flags comes before the name. */
        if (text_is(counted_text(binary_bytes_at(binary, binary_pointer_at(binary, field) + 1)),
                    name))
            return (struct field){binary_pointer_at(binary, field + 8),
                                  number_at(binary, field + 16, 8)};
    return (struct field){0};
}

/* Of a member, or of a member of that. */
static bool find_offset(const struct binary *binary, uint64_t type, const char *name,
                        const char *inner_name, uint16_t *ret) {
    struct field outer = field_named(binary, type, name);
    struct field inner = inner_name ? field_named(binary, outer.type, inner_name) : outer;
    uint64_t offset = outer.offset + (inner_name ? inner.offset : 0);
    *ret = offset;
    return inner.type && offset <= GOLANG_G_BYTES_MAX - 8;
}

static bool find_members(const struct binary *binary, uint64_t g, struct golang_layout *layout) {
    return find_offset(binary, g, "atomicstatus", NULL, &layout->g.status) &&
           find_offset(binary, g, "goid", NULL, &layout->g.goid) &&
           find_offset(binary, g, "trackingSeq", NULL, &layout->g.switches) &&
           find_offset(binary, g, "stack", "lo", &layout->g.stack_low) &&
           find_offset(binary, g, "stack", "hi", &layout->g.stack_high) &&
           find_offset(binary, g, "sched", "sp", &layout->g.sp) &&
           find_offset(binary, g, "sched", "pc", &layout->g.pc) &&
           find_offset(binary, g, "sched", "bp", &layout->g.bp);
}

/* malg() allocates a `g`, and so refers to its type. */
static bool find_g(const struct binary *binary, const struct functions *functions,
                   struct golang_layout *layout) {
    uint64_t addresses[REFERENCES_MAX];
    size_t count = arch_data_references(binary, function_named(functions, "runtime.malg"),
                                        addresses, LENGTH(addresses));
    for (size_t i = 0; i < count; i++)
        if (find_members(binary, addresses[i], layout))
            return true;
    return false;
}

/* Variables */

/* atomicAllG() loads the length and then the pointer. It is inlined unless that was turned off. */
static bool find_list(const struct binary *binary, const struct functions *functions,
                      uint64_t ret[2]) {
    struct range code = function_named(functions, "runtime.atomicAllG");
    code = code.end ? code : function_named(functions, "runtime.forEachGRace");
    return arch_data_references(binary, code, ret, 2) == 2;
}

static struct golang_code code_of(struct range range, uint64_t shift) {
    return range.end ? (struct golang_code){range.start - shift, range.end - range.start}
                     : (struct golang_code){0};
}

static void find_layout(const struct binary *binary, const struct functions *functions,
                        struct golang_layout *layout) {
    struct range park = function_named(functions, "runtime.gopark");
    const GElf_Phdr *text = binary_code_segment(binary, park.start);
    uint64_t list[2];
    if (!park.end || !text || !find_list(binary, functions, list) ||
        !find_g(binary, functions, layout))
        return;
    uint64_t shift = text->p_vaddr - text->p_offset;
    layout->allglen = list[0] - shift;
    layout->allgptr = list[1] - shift;
    layout->text = (struct golang_code){text->p_offset, text->p_filesz};
    layout->park = code_of(park, shift);
    layout->poll_wait = code_of(function_named(functions, "internal/poll.runtime_pollWait"), shift);
    for (size_t i = 0; i < LENGTH(client_functions); i++)
        layout->clients[i] = code_of(function_named(functions, client_functions[i]), shift);
}

struct golang_description golang_describe(const struct binary *binary,
                                          const struct functions *functions) {
    struct golang_description description = {0};
    struct cursor info = binary_section(binary, ".go.buildinfo").bytes;
    cursor_bytes(&info, BUILD_INFO_HEADER_BYTES);
    struct text version = counted_text(info);
    if (text_strip_start(&version, "go"))
        for (size_t i = 0; i < MIN(version.length, sizeof(description.version) - 1) &&
                           (is_digit(version.at[i]) || version.at[i] == '.');
             i++)
            description.version[i] = version.at[i];
    find_layout(binary, functions, &description.layout);
    return description;
}
