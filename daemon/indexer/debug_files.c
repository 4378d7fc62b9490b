#include "indexer/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>

#include "base/io.h"
#include "base/units.h"
#include "index/job.h"

#define EMBEDDED_BYTES_MAX (128 * MIB)

/* The next candidate's descriptor; negative without one. */
static int candidate_fetch(struct debug_query *query) {
    if (io_write_all(JOB_SOCKET_FD, query, sizeof(*query)) < 0)
        return -1;
    return io_receive_with_fd(JOB_SOCKET_FD, &query->candidate, sizeof(query->candidate));
}

static struct binary *candidates_search(const char *build_id, const char *link, uint32_t crc,
                                        bool is_shared) {
    struct debug_query query = {.is_shared = is_shared};
    snprintf(query.build_id, sizeof(query.build_id), "%s", build_id);
    snprintf(query.link, sizeof(query.link), "%s", link);

    AUTO(binary) *second_best = NULL;
    for (int fd; (fd = candidate_fetch(&query)) >= 0;) {
        AUTO(binary) *found = NULL;
        if (binary_open(fd, &found) < 0)
            continue;
        /* A link that has the binary's own name first leads back to the binary. */
        bool has_dwarf = binary_has_dwarf(found) || binary_has_section(found, ".debug_str");
        if (!has_dwarf && (second_best || !binary_has_section(found, ".symtab")))
            continue;
        if (*build_id ? strcmp(found->build_id.text, build_id) != 0
                      : lzma_crc32(found->bytes, found->size, 0) != crc)
            continue;
        if (has_dwarf)
            return MOVE(found);
        second_best = MOVE(found);
    }
    return MOVE(second_best);
}

struct binary *debug_file_find(const struct binary *binary) {
    GElf_Word crc = 0;
    const char *link = dwelf_elf_gnu_debuglink(binary->elf, &crc) ?: "";
    const char *build_id = binary->build_id.text;
    return *link || *build_id ? candidates_search(build_id, link, crc, false) : NULL;
}

struct binary *debug_file_find_shared(const char *build_id, const char *link) {
    return *build_id ? candidates_search(build_id, link, 0, true) : NULL;
}

struct binary *debug_file_embedded(const struct binary *binary) {
    struct cursor packed = binary_section(binary, ".gnu_debugdata").bytes;
    lzma_stream stream = {.next_in = packed.at, .avail_in = cursor_left(&packed)};
    if (!stream.avail_in || lzma_stream_decoder(&stream, EMBEDDED_BYTES_MAX, 0) != LZMA_OK)
        return NULL;

    AUTO_BUFFER plain = {0};
    lzma_ret result = LZMA_OK;
    while (result == LZMA_OK && plain.size < EMBEDDED_BYTES_MAX) {
        stream.avail_out = 64 * KIB;
        stream.next_out = buffer_extend(&plain, stream.avail_out);
        result = lzma_code(&stream, LZMA_FINISH);
        plain.size -= stream.avail_out;
    }
    lzma_end(&stream);

    struct binary *embedded = NULL;
    if (result == LZMA_STREAM_END)
        binary_from_memory(MOVE(plain.bytes), plain.size, &embedded);
    return embedded;
}
