#include "indexer/program/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>

#define SEGMENTS_MAX 64

static int binary_load(struct binary *binary) {
    GElf_Ehdr *header = &binary->header;
    if (!binary->elf || !gelf_getehdr(binary->elf, header) ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != EM_X86_64)
        return -ENOEXEC;
    binary->bytes = (const uint8_t *)elf_rawfile(binary->elf, &binary->size);
    if (!binary->bytes)
        return -EBADMSG;

    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && binary->segments.count < SEGMENTS_MAX &&
            segment.p_vaddr <= INT64_MAX && segment.p_memsz <= INT64_MAX - segment.p_vaddr) {
            segment.p_offset = MIN(segment.p_offset, binary->size);
            segment.p_filesz = MIN(segment.p_filesz, binary->size - segment.p_offset);
            VECTOR_PUSH(&binary->segments, segment);
        }

    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(binary->elf, &id);
    for (ssize_t i = 0; i < id_size && 2 * id_size < BUILD_ID_TEXT_SIZE; i++)
        snprintf(binary->build_id + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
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
    if (!handle || !gelf_getshdr(handle, &header) || header.sh_type == SHT_NOBITS)
        return (struct section){0};

    if (header.sh_flags & SHF_COMPRESSED && elf_compress(handle, 0, 0) < 0)
        return (struct section){0};
    Elf_Data *data = elf_getdata(handle, NULL);
    if (!data || !data->d_buf)
        return (struct section){0};
    return (struct section){header.sh_addr, cursor_over(data->d_buf, data->d_size), handle};
}

struct section binary_section(const struct binary *binary, const char *name) {
    size_t names;
    if (elf_getshdrstrndx(binary->elf, &names) < 0)
        return (struct section){0};

    for (Elf_Scn *handle = NULL; (handle = elf_nextscn(binary->elf, handle));) {
        GElf_Shdr header;
        const char *found =
            gelf_getshdr(handle, &header) ? elf_strptr(binary->elf, names, header.sh_name) : NULL;
        if (found && strcmp(found, name) == 0)
            return binary_section_at(binary, elf_ndxscn(handle));
    }
    return (struct section){0};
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

const GElf_Phdr *binary_code_segment(const struct binary *binary, uint64_t address) {
    VECTOR_FOREACH(segment, &binary->segments)
        if (segment->p_flags & PF_X && address - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}
