#include "indexer/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <xxhash.h>

#include "indexer/arch/arch.h"

#define SEGMENTS_MAX 64

struct build_id_text build_id_text(const void *bytes, size_t size) {
    struct build_id_text out = {0};
    for (size_t i = 0; i < size && size < sizeof(out.text) / 2; i++)
        snprintf(out.text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    return out;
}

/* The section's number, or 0. */
static size_t section_find(const struct binary *binary, const char *name, GElf_Shdr *ret) {
    size_t names;
    if (elf_getshdrstrndx(binary->elf, &names) < 0)
        return 0;
    for (Elf_Scn *handle = NULL; (handle = elf_nextscn(binary->elf, handle));) {
        const char *found =
            gelf_getshdr(handle, ret) ? elf_strptr(binary->elf, names, ret->sh_name) : NULL;
        if (found && strcmp(found, name) == 0)
            return elf_ndxscn(handle);
    }
    return 0;
}

static int binary_load(struct binary *binary) {
    GElf_Ehdr *header = &binary->header;
    if (!binary->elf || !gelf_getehdr(binary->elf, header) ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != ARCH_ELF_MACHINE)
        return -ENOEXEC;
    binary->bytes = (const uint8_t *)elf_rawfile(binary->elf, &binary->size);
    if (!binary->bytes)
        return -EBADMSG;

    /* A debug file may keep the segments' sizes, though not their bytes. */
    GElf_Shdr text;
    binary->has_code = !section_find(binary, ".text", &text) || text.sh_type != SHT_NOBITS;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && binary->segments.count < SEGMENTS_MAX &&
            segment.p_vaddr <= INT64_MAX && segment.p_memsz <= INT64_MAX - segment.p_vaddr) {
            segment.p_offset = MIN(segment.p_offset, binary->size);
            segment.p_filesz =
                binary->has_code ? MIN(segment.p_filesz, binary->size - segment.p_offset) : 0;
            VECTOR_PUSH(&binary->segments, segment);
        }

    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(binary->elf, &id);
    if (id_size > 0)
        binary->build_id = build_id_text(id, id_size);
    return 0;
}

static int binary_new(int fd, void *memory, size_t size, struct binary **ret) {
    AUTO(binary) *binary = NEW(struct binary);
    binary->fd = fd;
    binary->memory = memory;
    elf_version(EV_CURRENT);
    binary->elf = memory ? elf_memory(memory, size) : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    int error = binary_load(binary);
    if (!error)
        *ret = MOVE(binary);
    return error;
}

int binary_open(int fd, struct binary **ret) {
    return binary_new(fd, NULL, 0, ret);
}

int binary_from_memory(void *memory, size_t size, struct binary **ret) {
    return binary_new(-1, memory, size, ret);
}

void binary_free(struct binary *binary) {
    if (!binary)
        return;
    elf_end(binary->elf);
    fd_cleanup(&binary->fd);
    free(binary->memory);
    free(binary->segments.items);
    free(binary);
}

struct section binary_section_at(const struct binary *binary, size_t number) {
    Elf_Scn *handle = elf_getscn(binary->elf, number);
    GElf_Shdr header;
    if (!handle || !gelf_getshdr(handle, &header) || header.sh_type == SHT_NOBITS ||
        (header.sh_flags & SHF_COMPRESSED && elf_compress(handle, 0, 0) < 0))
        return (struct section){0};
    Elf_Data *data = elf_getdata(handle, NULL);
    if (!data || !data->d_buf)
        return (struct section){0};
    return (struct section){header.sh_addr, cursor_over(data->d_buf, data->d_size), handle};
}

struct section binary_section(const struct binary *binary, const char *name) {
    GElf_Shdr header;
    size_t number = section_find(binary, name, &header);
    return number ? binary_section_at(binary, number) : (struct section){0};
}

bool binary_has_section(const struct binary *binary, const char *name) {
    GElf_Shdr header;
    return section_find(binary, name, &header) && header.sh_type != SHT_NOBITS;
}

bool binary_has_dwarf(const struct binary *binary) {
    return binary_has_section(binary, ".debug_info") || binary_has_section(binary, ".zdebug_info");
}

struct build_id_text binary_identity(const struct binary *binary) {
    if (*binary->build_id.text)
        return binary->build_id;
    XXH128_hash_t hash = {0};
    VECTOR_FOREACH(segment, &binary->segments)
        if (segment->p_flags & PF_X) {
            /* Stripping changes the ELF header, which may be in the segment. */
            size_t start = MAX(segment->p_offset, sizeof(Elf64_Ehdr));
            size_t end = MAX(segment->p_offset + segment->p_filesz, start);
            hash = XXH3_128bits_withSeed(binary->bytes + start, end - start, hash.low64);
        }
    XXH128_canonical_t digits;
    XXH128_canonicalFromHash(&digits, hash);
    return build_id_text(digits.digest, sizeof(digits.digest));
}

bool binary_program_header(const struct binary *binary, uint32_t type, GElf_Phdr *ret) {
    for (int i = 0; gelf_getphdr(binary->elf, i, ret); i++)
        if (ret->p_type == type)
            return true;
    return false;
}

struct cursor binary_bytes_at(const struct binary *binary, uint64_t address) {
    VECTOR_FOREACH(segment, &binary->segments) {
        uint64_t skipped = address - segment->p_vaddr;
        if (skipped < segment->p_filesz)
            return cursor_over(binary->bytes + segment->p_offset + skipped,
                               segment->p_filesz - skipped);
    }
    return (struct cursor){0};
}

struct cursor binary_bytes_in(const struct binary *binary, struct range range) {
    struct cursor bytes = binary_bytes_at(binary, range.start);
    return cursor_take(&bytes, range.end - range.start);
}

uint64_t binary_pointer_at(const struct binary *binary, uint64_t address) {
    struct cursor bytes = binary_bytes_at(binary, address);
    uint64_t value = cursor_u64(&bytes);
    struct cursor relocations = binary_section(binary, ".rela.dyn").bytes;
    while (!value && cursor_left(&relocations)) {
        uint64_t place = cursor_u64(&relocations), info = cursor_u64(&relocations);
        uint64_t addend = cursor_u64(&relocations);
        if (place == address && ELF64_R_TYPE(info) == ARCH_RELOCATION_RELATIVE)
            value = addend;
    }
    return value;
}

const GElf_Phdr *binary_code_segment(const struct binary *binary, uint64_t address) {
    VECTOR_FOREACH(segment, &binary->segments)
        if (segment->p_flags & PF_X && address - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}
