/* How to get from the registers at one instruction to those of its caller: a row of a table, in compact form. */
#pragma once

#include "stack/machine.h"

enum rule_kind {
	RULE_UNMAPPED,
	RULE_MISSING_FILE,
	RULE_GENERATED, /* no table covers it, and it is in no file */
	RULE_NO_TABLES, /* its file has none for this machine, so it may even be the thread's first function */
	RULE_UNCOVERED, /* its file's tables do not cover it */
	RULE_CORRUPT,
	RULE_OUTERMOST, /* the thread's first function */
	RULE_STEP,
	RULE_SWITCHES_STACK, /* only the frame pointer leads back, and past some callers unless it has RULE_FRAME_RECORD
			      */
};

enum rule_flags {
	RULE_SIGNAL_FRAME = 1 << 0,  /* nothing called it, and its "caller" was interrupted */
	RULE_SIGNED_RETURN = 1 << 1, /* the return address has a pointer signature */
	RULE_FRAME_RECORD = 1 << 2,  /* a walk by frame pointers finds its caller */
	RULE_AFTER_CLONE = 1 << 3,   /* a new thread, whose system call gave zero, starts here and has no caller */
	RULE_CONTEXT_START = 1 << 4, /* it may be what makecontext() gives a coroutine's first function to return to */
	RULE_INJECTED = 1 << 5,      /* a signal handler made it look called, so its "caller" was interrupted */
};

/* The CFA, or canonical frame address, is the caller's stack pointer. */
enum recovery_kind {
	RECOVER_UNCHANGED,
	RECOVER_UNDEFINED,
	RECOVER_AT_CFA,        /* saved at CFA + operand */
	RECOVER_CFA,           /* is CFA + operand */
	RECOVER_REGISTER,      /* is the `source` register + operand */
	RECOVER_AT_EXPRESSION, /* the operand is an offset in `expressions` */
	RECOVER_EXPRESSION,
};

struct recovery {
	uint8_t kind; /* enum recovery_kind */
	uint8_t target;
	uint8_t source;
	int32_t operand;
};

/* A cached rule ends after the recoveries that it has, which makes it about 50 bytes. */
struct rule {
	uint8_t kind;  /* enum rule_kind */
	uint8_t flags; /* enum rule_flags */
	uint8_t return_register;
	uint8_t recovery_count;
	struct recovery cfa;
	const struct span *expressions;
	struct recovery recoveries[];
};

/* Room for any rule. */
#define RULE_LARGEST_SIZE (sizeof(struct rule) + REGISTER_COUNT * sizeof(struct recovery))

static inline void rule_begin_step(struct rule *rule, const struct machine *machine, int32_t frame_size)
{
	*rule = (struct rule){
		.kind = RULE_STEP,
		.return_register = machine->return_address,
		.cfa = { .kind = RECOVER_REGISTER, .source = machine->stack_pointer, .operand = frame_size },
	};
}

static inline void rule_add_saved(struct rule *rule, uint8_t target, int32_t cfa_offset)
{
	rule->recoveries[rule->recovery_count++] = (struct recovery){ RECOVER_AT_CFA, target, 0, cfa_offset };
}

/* NULL if the register is unchanged. */
static inline const struct recovery *rule_recovery_of(const struct rule *rule, uint8_t target)
{
	for (size_t i = 0; i < rule->recovery_count; i++) {
		if (rule->recoveries[i].target == target)
			return &rule->recoveries[i];
	}
	return NULL;
}
