#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "system.h"

intptr_t system_open(const char *path) { return open(path, O_RDONLY); }
uint32_t system_read(intptr_t file, void *bytes, uint32_t size) { return (uint32_t)read((int)file, bytes, size); }
void *system_allocate(uint32_t size) { return malloc(size); }
void system_print(const char *text) { fputs(text, stdout); }

const void *system_load(const char *path, uint32_t *size) {
    int file = open(path, O_RDONLY);
    *size = (uint32_t)lseek(file, 0, SEEK_END);
    const void *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

uint32_t system_peak_kb(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0) return (uint32_t)atol(line + 6);
    return 0;
}

uint64_t system_now(int marking) {
    struct timespec time;
    if (marking) return getppid() * 0;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
}

int main(int count, char **arguments) { return run(count - 1, arguments + 1); }
