/* Built with -fno-toplevel-reorder, so that the functions keep this order. */
volatile int sink;

void first_export(void)
{
	sink = 1;
}

static __attribute__((noinline, used)) void between_exports(void)
{
	sink = 2;
}

void second_export(void)
{
	sink = 3;
}

__asm__(".text\n"
	".globl unsized_with_unwind_info\n"
	".type unsized_with_unwind_info, @function\n"
	"unsized_with_unwind_info: .cfi_startproc; .fill 24, 1, 0x90; .cfi_endproc\n"
	"local_with_unwind_info: .cfi_startproc; .fill 24, 1, 0x90; .cfi_endproc\n"

	"short_label: .fill 32, 1, 0x90\n"

	".globl outer, ___outer, __outer\n"
	".weak weak_outer\n"
	".type outer, @function; .type __outer, @function; .type ___outer, @function\n"
	".type weak_outer, @function; .type a_local_outer, @function; .type nested, @function\n"
	"___outer: __outer: a_local_outer: weak_outer: outer: a_marker: .fill 16, 1, 0x90\n"
	"label_inside: \"$x\": .fill 16, 1, 0x90\n"
	"nested: .fill 16, 1, 0x90; .size nested, 16\n"
	".fill 16, 1, 0x90\n"
	".size outer, 64; .size __outer, 64; .size ___outer, 64; .size weak_outer, 64; .size a_local_outer, 64\n"
	"\"$d\": .fill 16, 1, 0xcc\n"

	".globl unsized_export\n"
	".type unsized_export, @function\n"
	"unsized_export: ret\n"
	"stripped_code: .fill 2 << 20, 1, 0x90; .size stripped_code, 2 << 20\n");
