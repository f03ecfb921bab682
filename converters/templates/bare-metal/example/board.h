/* The host's files and console, by semihosting, which QEMU and debug probes provide. */
#include <stdint.h>

int host_open(const char *path); /* For reading. It returns -1 if it cannot. */
uint32_t host_length(int file);
uint32_t host_read(int file, void *bytes, uint32_t size); /* Returns how many it read. */
char *host_command_line(void);
void host_print(const char *text);
void host_exit(int status);
