/* On kernel32 alone. Its functions are declared here, as there is no C runtime to bring headers. */
#include "system.h"

#define KERNEL32 __declspec(dllimport)
KERNEL32 intptr_t CreateFileA(const char *, uint32_t, uint32_t, void *, uint32_t, uint32_t, void *);
KERNEL32 int ReadFile(intptr_t, void *, uint32_t, uint32_t *, void *);
KERNEL32 int WriteFile(intptr_t, const void *, uint32_t, uint32_t *, void *);
KERNEL32 uint32_t GetFileSize(intptr_t, uint32_t *);
KERNEL32 intptr_t GetStdHandle(int32_t);
KERNEL32 void *VirtualAlloc(void *, uintptr_t, uint32_t, uint32_t);
KERNEL32 int QueryPerformanceCounter(int64_t *);
KERNEL32 int QueryPerformanceFrequency(int64_t *);
KERNEL32 char *GetCommandLineA(void);
KERNEL32 void ExitProcess(int);

enum { FILE_READ_DATA = 1, FILE_SHARE_READ = 1, OPEN_EXISTING = 3, STD_OUTPUT_HANDLE = -11 };
enum { MEM_COMMIT_AND_RESERVE = 0x3000, PAGE_READWRITE = 4 };

intptr_t system_open(const char *path) { return CreateFileA(path, FILE_READ_DATA, FILE_SHARE_READ, 0, OPEN_EXISTING, 0, 0); }
uint32_t system_read(intptr_t file, void *bytes, uint32_t size) { return ReadFile(file, bytes, size, &size, 0) ? size : 0; }
void *system_allocate(uint32_t size) { return VirtualAlloc(0, size, MEM_COMMIT_AND_RESERVE, PAGE_READWRITE); }
uint32_t system_peak_kb(void) { return 0; }

const void *system_load(const char *path, uint32_t *size) {
    intptr_t file = system_open(path);
    void *bytes = file < 0 ? 0 : system_allocate(*size = GetFileSize(file, 0));
    return bytes && system_read(file, bytes, *size) == *size ? bytes : 0;
}

void system_print(const char *text) {
    uint32_t length = 0;
    while (text[length]) length++;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, length, &length, 0);
}

uint64_t system_now(int marking) {
    int64_t ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (uint64_t)(ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate);
}

void start(void) {
    char *line = GetCommandLineA(), end = *line == '"' ? '"' : ' '; /* Of the program's own name. */
    while (*++line && *line != end) {}
    ExitProcess(run_line(*line ? line + 1 : line));
}
