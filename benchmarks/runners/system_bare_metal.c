/* On the start-up code and semihosting of the example that `export` writes. */
#include "board.h"
#include "system.h"

static uintptr_t free_memory = 0x60000000; /* Both boards have at least 16 MB there. */
static const uintptr_t memory_end = 0x61000000;

intptr_t system_open(const char *path) { return host_open(path); }
uint32_t system_read(intptr_t file, void *bytes, uint32_t size) { return host_read(file, bytes, size); }
void system_print(const char *text) { host_print(text); }
uint32_t system_peak_kb(void) { return 0; }

void *system_allocate(uint32_t size) {
    void *bytes = (void *)free_memory;
    if (size > memory_end - free_memory) return 0;
    free_memory += (size + 63) & -64u;
    return bytes;
}

const void *system_load(const char *path, uint32_t *size) {
    int file = host_open(path);
    void *bytes = file < 0 ? 0 : system_allocate(*size = host_length(file));
    return bytes && host_read(file, bytes, *size) == *size ? bytes : 0;
}

/* There are no system calls, so the counter knows this by its first instruction. */
__attribute__((naked)) uint64_t system_now(int marking) { __asm__("sev\nmovs r0, #0\nmovs r1, #0\nbx lr"); }

int main(void) {
    char *line = host_command_line();
    while (*line && *line++ != ' ') {} /* The program's own name. */
    return run_line(line);
}
