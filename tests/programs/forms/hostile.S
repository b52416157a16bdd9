/* Two functions, each in a unit of its own. The second unit has the fault that -DFAULT names. */
#define NONE 0
#define CYCLE 1
#define DEEP_INLINES 2
#define DEEP_BLOCKS 3
#define BACKWARD_SIBLING 4
#define SHARED_RANGES 5
#define UNKNOWN_ABBREVIATION 6
#define WILD_REFERENCE 7
#define WILD_STRING 8
#define SHARED_ABBREVIATIONS 9
#define SHARED_NAME 10

	.text
	.globl main, victim
	.type main, @function
	.type victim, @function
main:	.fill 16, 1, 0
	.size main, 16
victim:	.fill 16, 1, 0
	.size victim, 16

	.section .note.GNU-stack, "", @progbits

	.section .debug_abbrev
	.byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0			/* unit: low_pc, high_pc */
	.byte 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0	/* function: name, low_pc, high_pc */
	.byte 3, 0x1d, 1, 0x31, 0x13, 0x11, 0x01, 0x12, 0x0b, 0, 0	/* call: origin, low_pc, high_pc */
	.byte 4, 0x2e, 0, 0x03, 0x08, 0, 0				/* abstract function: name */
	.byte 5, 0x2e, 0, 0x47, 0x13, 0, 0				/* abstract function: specification */
	.byte 6, 0x0b, 1, 0, 0						/* block */
	.byte 7, 0x13, 1, 0x01, 0x13, 0, 0				/* structure: sibling */
	.byte 8, 0x1d, 0, 0x31, 0x13, 0x55, 0x17, 0, 0			/* call: origin, ranges */
	.byte 9, 0x2e, 0, 0x03, 0x0e, 0, 0				/* abstract function: name by offset */
	.byte 0

	.macro call_of origin, address
	.byte 3
	.long \origin
	.quad \address
	.byte 16
	.endm

	.macro begin_unit label, address
\label:	.long \label\()_end - \label - 4
	.short 4
	.long 0
	.byte 8, 1
	.quad \address
	.byte 16
	.endm

	.macro begin_function name, address
	.byte 2
	.asciz "\name"
	.quad \address
	.byte 16
	.endm

	.section .debug_info
	begin_unit .Lgood, main
.Lhelper:
	.byte 4
	.asciz "helper"
	begin_function main, main
	call_of (.Lhelper-.Lgood), main
	.byte 0, 0, 0
.Lgood_end:

	begin_unit .Lbad, victim
.Lcallee:
#if FAULT == CYCLE
	.byte 5
	.long .Lcallee - .Lbad
#elif FAULT == WILD_REFERENCE
	.byte 5
	.long 0xfffffff0
#elif FAULT == WILD_STRING
	.byte 9
	.long 0xfffffff0
#elif FAULT == SHARED_NAME
	.byte 4
	.fill 1000000, 1, 0x61
	.byte 0
#else
	.byte 4
	.asciz "callee"
#endif
#if FAULT == BACKWARD_SIBLING
	.byte 7
	.long .Lcallee - .Lbad
	.byte 0
#elif FAULT == UNKNOWN_ABBREVIATION
	.byte 99
#endif
	begin_function victim, victim
#if FAULT == DEEP_INLINES
	.rept 5000
	call_of (.Lcallee-.Lbad), victim
	.endr
	.fill 5000, 1, 0
#elif FAULT == DEEP_BLOCKS
	.fill 1000000, 1, 6
	call_of (.Lcallee-.Lbad), victim
	.fill 1000001, 1, 0
#elif FAULT == SHARED_RANGES
	.rept 20000
	.byte 8
	.long .Lcallee - .Lbad, 0
	.endr
#elif FAULT == SHARED_NAME
	.rept 2000
1:	.byte 5
	.long .Lcallee - .Lbad
	call_of (1b-.Lbad), victim
	.byte 0
	.endr
#else
	call_of (.Lcallee-.Lbad), victim
	.byte 0
#endif
	.byte 0, 0
.Lbad_end:

#if FAULT == SHARED_RANGES
	.section .debug_ranges
	.rept 100000
	.quad 1, 2
	.endr
	.quad 0, 0
#endif

#if FAULT == SHARED_ABBREVIATIONS
	/* Each of many units has a table that is the tail of one long one, and needs its last entry. */
	.section .debug_abbrev
.Llong_table:
	.rept 200000
	.byte 2, 0x0b, 0, 0, 0
	.endr
	.byte 1, 0x11, 0, 0, 0, 0

	.section .debug_info
	.set skipped, 0
	.rept 50000
	.long 8
	.short 4
	.long .Llong_table + skipped
	.byte 8, 1
	.set skipped, skipped + 5
	.endr
#endif
