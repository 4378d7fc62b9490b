#include "indexer/arch/x86/decode.h"

#include <sys/param.h>

/* What follows each opcode:
 *   .  nothing          b  8 bits           w  16 bits         z  16 or 32 bits
 *   m  ModRM            B  ModRM, 8 bits    Z  ModRM and z     g  ModRM, and b or z for TEST
 *   d  32 bits          v  16, 32 or 64     o  an address      p  it is a prefix
 *   x  it is not valid, or has no place in a program */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzpxmmmmbzpx"
                                     "mmmmbzpxmmmmbzpx"
                                     "pppppppppppppppp"
                                     "................"
                                     "xxxmppppzZbBxxxx"
                                     "bbbbbbbbbbbbbbbb"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "oooo....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZx.xx.bxx"
                                     "mmmmxxx.mmmmmmmm"
                                     "bbbbxxxxddxbxxxx"
                                     "pxpp..gg..xx..mm";
static const char two_byte_forms[] = "mmmmx.xxxxx.xm.x"
                                     "mmmmmmmmmmmmmmmm"
                                     "xxxxxxxxmmmmmmmm"
                                     "x.x.xxxxmxBxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmmmmmmm"
                                     "dddddddddddddddd"
                                     "mmmmmmmmmmmmmmmm"
                                     "xx.mBmxxxxxmBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";
_Static_assert(sizeof(one_byte_forms) == 257 && sizeof(two_byte_forms) == 257, "16 by 16");

#define TWO_BYTE 0x100 /* added to an opcode after 0x0f */
#define VECTOR_OPCODE 0x200
#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8

struct fields {
    unsigned opcode;
    uint8_t rex;
    bool short_operand, short_address;
    uint8_t reg;      /* ModRM's register, or an extension of the opcode in its low three bits */
    uint8_t rm;       /* the other operand, if it is a register */
    uint8_t base;     /* if it is memory at a register plus `displacement` and no more */
    bool is_relative; /* it is memory at `displacement` past the instruction */
    int64_t displacement, immediate;
};

static int64_t signed_read(struct cursor *code, unsigned size) {
    unsigned unused = 64 - 8 * size;
    return size ? (int64_t)(cursor_uint(code, size) << unused) >> unused : 0;
}

/* VEX (0xc5, 0xc4) and EVEX (0x62) name their opcode map in their own bytes. */
static char vector_opcode_read(struct cursor *code, uint8_t prefix) {
    uint8_t first = cursor_u8(code);
    unsigned map = prefix == 0xc5 ? 1 : first & 7;
    cursor_bytes(code, prefix == 0xc5 ? 0 : prefix == 0xc4 ? 1 : 2);
    char form = two_byte_forms[cursor_u8(code)];
    if (map == 1 && (form == 'B' || form == '.'))
        return form;
    return map == 3 ? 'B' : 'm';
}

/* Returns the opcode's form. */
static char opcode_read(struct cursor *code, struct fields *fields) {
    uint8_t byte = cursor_u8(code);
    for (; one_byte_forms[byte] == 'p'; byte = cursor_u8(code)) {
        fields->rex = byte >> 4 == 4 ? byte : 0;
        fields->short_operand |= byte == 0x66;
        fields->short_address |= byte == 0x67;
    }
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
        fields->opcode = VECTOR_OPCODE;
        return vector_opcode_read(code, byte);
    }
    if (byte != 0x0f) {
        fields->opcode = byte;
        return one_byte_forms[byte];
    }
    byte = cursor_u8(code);
    fields->opcode = TWO_BYTE + byte;
    if (byte == 0x38 || byte == 0x3a)
        cursor_u8(code);
    return two_byte_forms[byte];
}

static void modrm_read(struct cursor *code, struct fields *fields) {
    uint8_t modrm = cursor_u8(code), mode = modrm >> 6, base = modrm & 7;
    uint8_t extension = fields->rex & REX_B ? 8 : 0;
    fields->reg = (modrm >> 3 & 7) + (fields->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        fields->rm = base + extension;
        return;
    }
    bool indexed = false;
    fields->is_relative = mode == 0 && base == 5;
    if (base == 4) {
        uint8_t sib = cursor_u8(code);
        base = sib & 7;
        indexed = (sib >> 3 & 7) != 4 || fields->rex & REX_X;
    }
    bool baseless = mode == 0 && base == 5;
    fields->displacement = signed_read(code, mode == 2 || baseless ? 4 : mode);
    if (!indexed && !baseless)
        fields->base = base + extension;
}

static unsigned immediate_size(char form, const struct fields *fields) {
    unsigned full = fields->short_operand && !(fields->rex & REX_W) ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
        return full;
    case 'v':
        return fields->rex & REX_W ? 8 : full;
    case 'o':
        return fields->short_address ? 4 : 8;
    case 'g':
        return (fields->reg & 7) > 1 ? 0 : fields->opcode & 1 ? full : 1;
    default:
        return 0;
    }
}

/* The register in the opcode's low bits. */
static uint8_t embedded_register(const struct fields *fields) {
    return (fields->opcode & 7) + (fields->rex & REX_B ? 8 : 0);
}

/* The register that the common integer instructions write. No other kind is used on rsp, or on the
 * register that a frame is found from. */
static uint8_t destination_of(const struct fields *fields) {
    unsigned extension = fields->reg & 7;
    switch (fields->opcode) {
    case 0x00 ... 0x37: /* arithmetic, but for cmp */
        if ((fields->opcode & 5) != 1)
            return X86_NO_REGISTER;
        return fields->opcode & 2 ? fields->reg : fields->rm;
    case 0x63:
    case 0x69:
    case 0x6b:
    case 0x8b:
    case 0x8d:
    case TWO_BYTE + 0x40 ... TWO_BYTE + 0x4f:
    case TWO_BYTE + 0xaf:
    case TWO_BYTE + 0xb6 ... TWO_BYTE + 0xb8:
    case TWO_BYTE + 0xbc ... TWO_BYTE + 0xbf:
        return fields->reg;
    case 0x87: /* xchg */
        return fields->reg == X86_SP || fields->reg == X86_BP ? fields->reg : fields->rm;
    case 0x81:
    case 0x83:
        return extension == 7 ? X86_NO_REGISTER : fields->rm;
    case 0x89:
    case 0xc1:
    case 0xc7:
    case 0xd1:
    case 0xd3:
        return fields->rm;
    case 0x91 ... 0x97:
    case 0xb8 ... 0xbf:
        return embedded_register(fields);
    case 0xf7:
        return extension == 2 || extension == 3 ? fields->rm : X86_NO_REGISTER;
    case 0xff:
        return extension <= 1 ? fields->rm : X86_NO_REGISTER;
    default:
        return X86_NO_REGISTER;
    }
}

static enum x86_effect control_effect(const struct fields *fields) {
    static const enum x86_effect group_ff[8] = {[2] = X86_CALL, [4] = X86_JUMP, [6] = X86_PUSH};
    switch (fields->opcode) {
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case TWO_BYTE + 0x80 ... TWO_BYTE + 0x8f:
        return X86_BRANCH;
    case 0xe8:
        return X86_CALL;
    case 0xe9:
    case 0xeb:
        return X86_JUMP;
    case 0xc2:
    case 0xc3:
        return X86_RETURN;
    case 0xc9:
        return X86_LEAVE;
    case 0xcc:
    case 0xf4:
    case TWO_BYTE + 0x0b:
    case TWO_BYTE + 0xb9:
        return X86_TRAP;
    case 0x90:
    case TWO_BYTE + 0x1f:
        return fields->rex & REX_B ? X86_OTHER : X86_PADDING;
    case 0x50 ... 0x57:
    case 0x68:
    case 0x6a:
    case 0x9c:
        return X86_PUSH;
    case 0x58 ... 0x5f:
    case 0x8f:
    case 0x9d:
        return X86_POP;
    case 0xff:
        return group_ff[fields->reg & 7];
    default:
        return X86_OTHER;
    }
}

static void effect_set(struct x86_instruction *instruction, enum x86_effect effect, uint8_t source,
                       int64_t amount) {
    instruction->effect = effect;
    instruction->source = source;
    instruction->amount = amount;
}

/* The moves and sums that set frames up and tear them down. */
static void data_effect_set(struct x86_instruction *instruction, const struct fields *fields) {
    unsigned opcode = fields->opcode, extension = fields->reg & 7;
    bool between_registers = fields->rm != X86_NO_REGISTER;
    if ((opcode == 0x31 || opcode == 0x33) && fields->rm == fields->reg)
        instruction->effect = X86_ZERO;
    if (!(fields->rex & REX_W))
        return;

    if ((opcode == 0x81 || opcode == 0x83) && between_registers &&
        (extension == 0 || extension == 5))
        effect_set(instruction, X86_COPY, fields->rm,
                   extension == 0 ? fields->immediate : -fields->immediate);
    else if (opcode == 0x8d && fields->base != X86_NO_REGISTER)
        effect_set(instruction, X86_COPY, fields->base, fields->displacement);
    else if ((opcode == 0x89 || opcode == 0x8b) && between_registers)
        effect_set(instruction, X86_COPY, opcode == 0x89 ? fields->reg : fields->rm, 0);
    else if ((opcode == 0x89 || opcode == 0x8b) && fields->base != X86_NO_REGISTER)
        effect_set(instruction, opcode == 0x89 ? X86_STORE : X86_LOAD, fields->reg,
                   fields->displacement);
}

bool x86_decode(struct cursor code, struct x86_instruction *ret) {
    code = cursor_take(&code, MIN(cursor_left(&code), X86_INSTRUCTION_MAX));
    size_t size = cursor_left(&code);
    struct fields fields = {.rm = X86_NO_REGISTER, .base = X86_NO_REGISTER};
    char form = opcode_read(&code, &fields);
    if (form == 'm' || form == 'B' || form == 'Z' || form == 'g')
        modrm_read(&code, &fields);
    fields.immediate = signed_read(&code, immediate_size(form, &fields));
    if (form == 'x' || code.overrun)
        return false;

    *ret = (struct x86_instruction){
        .effect = control_effect(&fields),
        .length = size - cursor_left(&code),
        .destination = destination_of(&fields),
        .source = X86_NO_REGISTER,
        .base = fields.base,
        .indirect = fields.opcode == 0xff,
        .amount = fields.immediate,
        .data = fields.is_relative ? (int32_t)fields.displacement : 0,
    };
    if (fields.opcode >> 3 == 0x50 >> 3)
        ret->source = embedded_register(&fields);
    else if (fields.opcode >> 3 == 0x58 >> 3)
        ret->destination = embedded_register(&fields);
    else if (ret->effect == X86_CALL && ret->indirect)
        ret->source = fields.rm;
    else if (ret->effect == X86_OTHER)
        data_effect_set(ret, &fields);
    return true;
}

uint8_t x86_dwarf_register(uint8_t number) {
    static const uint8_t low[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return number < sizeof(low) ? low[number] : number;
}
