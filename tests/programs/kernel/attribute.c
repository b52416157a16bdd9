/* Compiled several times, so that static functions share a name. SIZE sets their length and LINE their line. */
#define TEXT(value) #value
#define FILLER(size) ".fill " TEXT(size) ", 1, 0x90"
#ifndef LINE
#define SIZE 1
#define LINE 1
#endif

/* clang-format off */
#line LINE
__attribute__((used, noipa)) static void name_show(void) { __asm__ volatile(FILLER(SIZE)); }
