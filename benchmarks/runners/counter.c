/* A QEMU plugin that counts a single-threaded guest's instructions and blocks between marks: system calls numbered MARK
 * or, where that is 0, Thumb's `sev`. See protocol.py for what it prints.
 * Distributions ship no plugin header, so the calls are declared here. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct translation;
struct instruction;
typedef void on_syscall(uint64_t, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t);
size_t qemu_plugin_tb_n_insns(const struct translation *);
uint64_t qemu_plugin_tb_vaddr(const struct translation *);
struct instruction *qemu_plugin_tb_get_insn(const struct translation *, size_t);
size_t qemu_plugin_insn_size(const struct instruction *);
void *qemu_plugin_insn_haddr(const struct instruction *);
void qemu_plugin_register_vcpu_tb_exec_cb(struct translation *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct translation *));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t, on_syscall *);

/* The code from one taken branch to the next. QEMU cuts a long loop into pieces, so a block may extend another. */
struct block {
    struct block *shorter, *longer, *next; /* `next` lists those that have run since the last mark. */
    uint64_t start, end, instructions, runs, number; /* The first three, and `code`, are of its last piece. */
    char *code;
};

int qemu_plugin_version = PLUGIN_VERSION;
static uint64_t count, marks, listed;
static struct block *current, *recent;
static FILE *out;

static void end_block(void) {
    if (current && current->runs++ == 0) current->next = recent, recent = current;
    current = NULL;
}

static void mark(unsigned cpu, void *data);

static void executed(unsigned cpu, void *data) {
    struct block *piece = data;
    count += piece->instructions;
    if (!current || current->end != piece->start) {
        end_block();
        current = piece;
        return;
    }
    if (!current->longer) {
        current->longer = malloc(sizeof *piece);
        *current->longer = (struct block){.shorter = current, .end = piece->end, .code = piece->code};
    }
    current = current->longer;
}

static void translated(uint64_t id, struct translation *translation) {
    struct block *piece = calloc(1, sizeof *piece);
    piece->instructions = qemu_plugin_tb_n_insns(translation);
    piece->start = piece->end = qemu_plugin_tb_vaddr(translation);
    char *code = piece->code = calloc(9 * piece->instructions + 1, 1); /* None has over 4 bytes. */
    for (size_t index = 0; index < piece->instructions; index++) {
        struct instruction *instruction = qemu_plugin_tb_get_insn(translation, index);
        const uint8_t *bytes = qemu_plugin_insn_haddr(instruction);
        size_t size = qemu_plugin_insn_size(instruction);
        *code++ = ' ', piece->end += size;
        for (size_t at = 0; bytes && at < size && at < 4; at++) code += sprintf(code, "%02x", bytes[at]);
    }
    int is_mark = !MARK && strncmp(piece->code, " 40bf", 5) == 0;
    qemu_plugin_register_vcpu_tb_exec_cb(translation, is_mark ? mark : executed, 0, piece);
}

static void print_code(const struct block *block) {
    if (block->shorter) print_code(block->shorter);
    fprintf(out, "%s%s", block->shorter ? "" : "\nblock", block->code);
}

static void mark(unsigned cpu, void *data) {
    end_block();
    fprintf(out, "mark %" PRIu64, count);
    if (++marks > 2 && marks % 2 == 0) { /* A call has ended. The first two marks are around loading. */
        for (struct block *block = recent; block; block = block->next)
            if (!block->number) block->number = ++listed, print_code(block);
        fprintf(out, "\nruns");
        for (struct block *block = recent; block; block = block->next)
            fprintf(out, " %" PRIu64 " %" PRIu64, block->number - 1, block->runs);
    }
    for (; recent; recent = recent->next) recent->runs = 0;
    fprintf(out, "\n");
    fflush(out);
}

static void called(uint64_t id, unsigned cpu, int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                   uint64_t e, uint64_t f, uint64_t g, uint64_t h) {
    if (number == MARK) mark(cpu, NULL);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    out = fdopen(2, "w"); /* Buffered, as stderr is not. */
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
