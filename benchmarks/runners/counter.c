/* A QEMU plugin that counts a single-threaded guest's instructions, and prints the count at each
 * system call numbered MARK. Distributions ship no plugin header, so the calls are declared here. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

struct block;
typedef void on_syscall(uint64_t, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t);
size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t, on_syscall *);

int qemu_plugin_version = PLUGIN_VERSION;
static uint64_t count;

static void executed(unsigned cpu, void *instructions) { count += (uintptr_t)instructions; }

static void translated(uint64_t id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t id, unsigned cpu, int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                   uint64_t e, uint64_t f, uint64_t g, uint64_t h) {
    if (number == MARK) fprintf(stderr, "mark %" PRIu64 "\n", count);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
