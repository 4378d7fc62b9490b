#include "indexer/symtab.h"

#include "indexer/arch/arch.h"

static const char *const table_names[] = {".symtab", ".dynsym"};

struct symtab {
    struct cursor symbols;
    struct cursor strings; /* empty, or ends in a NUL */
    size_t count;
};

static struct symtab symtab_open(const struct binary *binary, const char *name) {
    struct section section = binary_section(binary, name);
    GElf_Shdr header;
    if (!section.handle || !gelf_getshdr(section.handle, &header))
        return (struct symtab){0};
    struct cursor strings = binary_section_at(binary, header.sh_link).bytes;
    if (!cursor_left(&strings) || strings.end[-1] != '\0')
        return (struct symtab){0};
    return (struct symtab){section.bytes, strings, cursor_left(&section.bytes) / sizeof(Elf64_Sym)};
}

/* The symbol's name; "" if it has none or there is no such symbol. */
static const char *symtab_get(const struct symtab *table, size_t number, Elf64_Sym *ret) {
    *ret = (Elf64_Sym){0};
    if (number >= table->count)
        return "";
    memcpy(ret, table->symbols.at + number * sizeof(*ret), sizeof(*ret));
    if (ret->st_name >= cursor_left(&table->strings))
        return "";
    return (const char *)table->strings.at + ret->st_name;
}

static void symbol_add(struct functions *functions, const struct binary *binary,
                       const Elf64_Sym *symbol, const char *name) {
    int type = ELF64_ST_TYPE(symbol->st_info);
    if (!*name || symbol->st_shndx == SHN_UNDEF ||
        (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
        return;
    struct function function = {
        .start = symbol->st_value,
        .end = symbol->st_value + symbol->st_size,
        .name = name,
        .origin = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ? ORIGIN_LOCAL : ORIGIN_EXPORTED,
    };
    if (type == STT_NOTYPE || symbol->st_size == 0) {
        GElf_Shdr section;
        if (!gelf_getshdr(elf_getscn(binary->elf, symbol->st_shndx), &section) ||
            !(section.sh_flags & SHF_EXECINSTR) || function.start < section.sh_addr)
            return;
        if (symbol->st_size == 0) {
            function.end = section.sh_addr + section.sh_size;
            function.origin = ORIGIN_LABEL;
        }
    }
    functions_add(functions, function);
}

void symtab_read_functions(struct functions *functions, const struct binary *binary) {
    for (size_t i = 0; i < LENGTH(table_names); i++) {
        struct symtab table = symtab_open(binary, table_names[i]);
        for (size_t number = 1; number < table.count; number++) {
            Elf64_Sym symbol;
            const char *name = symtab_get(&table, number, &symbol);
            symbol_add(functions, binary, &symbol, name);
        }
    }
}

void symtab_list_entries(const struct binary *binary, symtab_entry_handler found, void *context) {
    for (size_t i = 0; i < LENGTH(table_names); i++) {
        struct symtab table = symtab_open(binary, table_names[i]);
        for (size_t number = 1; number < table.count; number++) {
            Elf64_Sym symbol;
            const char *name = symtab_get(&table, number, &symbol);
            int type = ELF64_ST_TYPE(symbol.st_info);
            if (*name && symbol.st_shndx != SHN_UNDEF &&
                (type == STT_FUNC || type == STT_GNU_IFUNC))
                found(context, name, symbol.st_value, type == STT_GNU_IFUNC);
        }
    }
}

void symtab_read_variables(struct functions *variables, const struct binary *binary,
                           const struct binary *with_symbols) {
    GElf_Phdr read_only;
    if (!binary_program_header(binary, PT_GNU_RELRO, &read_only))
        read_only = (GElf_Phdr){0};
    for (size_t i = 0; i < LENGTH(table_names); i++) {
        struct symtab table = symtab_open(with_symbols, table_names[i]);
        for (size_t number = 1; number < table.count; number++) {
            Elf64_Sym symbol;
            const char *name = symtab_get(&table, number, &symbol);
            if (!*name || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT ||
                symbol.st_size < sizeof(uint32_t) ||
                symbol.st_value - read_only.p_vaddr < read_only.p_memsz)
                continue;
            VECTOR_FOREACH(segment, &binary->segments) {
                uint64_t into = symbol.st_value - segment->p_vaddr;
                uint64_t start = segment->p_offset + into;
                if (segment->p_flags & PF_W && into < segment->p_memsz)
                    functions_add(variables, (struct function){start, start + symbol.st_size, name,
                                                               ORIGIN_EXPORTED});
            }
        }
    }
}

static bool string_find(const struct binary *binary, const char *start, struct range *ret) {
    struct section constants = binary_section(binary, ".rodata");
    size_t size = cursor_left(&constants.bytes);
    const uint8_t *found = size ? memmem(constants.bytes.at, size, start, strlen(start)) : NULL;
    if (!found)
        return false;
    size_t rest = found + strlen(start) - constants.bytes.at;
    ret->start = constants.address + rest;
    ret->end = ret->start + strnlen((const char *)constants.bytes.at + rest, size - rest);
    return true;
}

bool symtab_find(const struct binary *binary, const char *name, struct range *ret) {
    if (*name == SYMBOL_STRING)
        return string_find(binary, name + 1, ret);
    for (size_t i = 0; i < LENGTH(table_names); i++) {
        struct symtab table = symtab_open(binary, table_names[i]);
        for (size_t number = 1; number < table.count; number++) {
            Elf64_Sym symbol;
            if (strcmp(symtab_get(&table, number, &symbol), name) == 0 &&
                symbol.st_shndx != SHN_UNDEF) {
                *ret = (struct range){symbol.st_value, symbol.st_value + symbol.st_size};
                return true;
            }
        }
    }
    return false;
}

bool symtab_imports(const struct binary *binary, const char *name) {
    struct symtab table = symtab_open(binary, ".dynsym");
    Elf64_Sym symbol;
    for (size_t number = 1; number < table.count; number++)
        if (strcmp(symtab_get(&table, number, &symbol), name) == 0 && symbol.st_shndx == SHN_UNDEF)
            return true;
    return false;
}

/* A slot that a resolver fills is named after the resolver's symbol: strlen, memcpy. */
static void resolvers_read(const struct symtab *table, struct table *names) {
    for (size_t number = 1; number < table->count; number++) {
        Elf64_Sym symbol;
        const char *name = symtab_get(table, number, &symbol);
        if (*name && ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC) {
            struct table_entry *entry = table_insert(names, symbol.st_value);
            if (!entry->pointer || strlen(name) < strlen(entry->pointer))
                entry->pointer = (void *)name;
        }
    }
}

/* From the address of each slot of the global offset table to its function's name. */
static void slots_read(const struct binary *binary, struct table *slots) {
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    struct symtab dynamic = symtab_open(binary, ".dynsym");
    struct symtab defining = dynamic.count > 1 ? dynamic : symtab_open(binary, ".symtab");
    AUTO_TABLE resolvers = {0};
    resolvers_read(&defining, &resolvers);

    for (size_t i = 0; i < LENGTH(sections); i++) {
        struct cursor cursor = binary_section(binary, sections[i]).bytes;
        while (cursor_left(&cursor) >= sizeof(Elf64_Rela)) {
            uint64_t slot = cursor_u64(&cursor), info = cursor_u64(&cursor);
            uint64_t addend = cursor_u64(&cursor), type = ELF64_R_TYPE(info);
            Elf64_Sym symbol;
            const char *name = NULL;
            if (type == ARCH_RELOCATION_JUMP_SLOT || type == ARCH_RELOCATION_GLOB_DAT)
                name = symtab_get(&dynamic, ELF64_R_SYM(info), &symbol);
            else if (type == ARCH_RELOCATION_IRELATIVE)
                name = table_pointer(&resolvers, addend);
            if (name && *name)
                table_insert(slots, slot)->pointer = (void *)name;
        }
    }
}

void symtab_read_stubs(struct functions *functions, const struct binary *binary) {
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    AUTO_TABLE slots = {0};
    slots_read(binary, &slots);
    for (size_t i = 0; i < LENGTH(sections); i++)
        arch_read_stubs(functions, binary_section(binary, sections[i]), &slots);
}
