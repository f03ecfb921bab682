/* Start-up code and semihosting, with no C library. Your chip's SDK takes the place of this file. */
#include "board.h"

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, LENGTH = 0x0c, COMMAND_LINE = 0x15, EXIT = 0x20 };
enum { READING = 1, WRITING = 4, APPLICATION_EXIT = 0x20026 };

static int console;

static int call(int operation, const volatile uintptr_t *arguments) {
    register int result __asm__("r0") = operation;
    register const volatile uintptr_t *block __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
    return result;
}

#define CALL(operation, ...) call(operation, (volatile uintptr_t[]){__VA_ARGS__})

static uint32_t length_of(const char *text) {
    uint32_t length = 0;
    while (text[length]) length++;
    return length;
}

int host_open(const char *path) { return CALL(OPEN, (uintptr_t)path, READING, length_of(path)); }
uint32_t host_length(int file) { return CALL(LENGTH, file); }
uint32_t host_read(int file, void *bytes, uint32_t size) { return size - CALL(READ, file, (uintptr_t)bytes, size); }
void host_print(const char *text) { CALL(WRITE, console, (uintptr_t)text, length_of(text)); }
void host_exit(int status) { CALL(EXIT, APPLICATION_EXIT, status); }

char *host_command_line(void) {
    static char line[256];
    CALL(COMMAND_LINE, (uintptr_t)line, sizeof line);
    return line;
}

extern uint32_t stack_top[], data_start[], data_end[], data_in_flash[], bss_end[];
int main(void);

void _start(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* CPACR: this turns on the FPU, and Helium with it. */
    __asm__ volatile("dsb\nisb" ::: "memory");
    for (volatile uint32_t *word = data_start; word < bss_end; word++)
        *word = word < data_end ? data_in_flash[word - data_start] : 0;
    console = CALL(OPEN, (uintptr_t) ":tt", WRITING, 3);
    host_exit(main());
}

static void fault(void) {
    host_print("error: the processor faulted\n");
    host_exit(1);
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))stack_top, _start, fault, fault};
