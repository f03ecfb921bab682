/* What the runner needs of an operating system, or of a debugger. Each system_*.c defines these and calls `run`. */
#include <stdint.h>

int run(int count, char **arguments);
int run_line(char *line); /* The same, for arguments that are separated by spaces. */

intptr_t system_open(const char *path); /* For reading. It returns -1 if it cannot. */
uint32_t system_read(intptr_t file, void *bytes, uint32_t size);
const void *system_load(const char *path, uint32_t *size); /* A whole file, or null. */
void *system_allocate(uint32_t size);
void system_print(const char *text);
uint32_t system_peak_kb(void); /* 0 if it is not known. */
/* In nanoseconds. With `marking`, it is instead where the emulator's counter notes the instructions so far. */
uint64_t system_now(int marking);
