/* Functions for made-up samples to point into. Tests rename them with objcopy. It is never run. */
#define NOINLINE __attribute__((noinline))

volatile int sink;

static inline __attribute__((always_inline)) void tiny(void)
{
	__asm__ volatile(".globl in_tiny\nin_tiny: nop"); /* the inlined line */
}

#define FUNCTION(name, body) \
	NOINLINE void name(void) \
	{ \
		sink++; \
		body; \
		sink++; \
	}

FUNCTION(alpha, tiny())
FUNCTION(beta, alpha())
FUNCTION(delta, beta())

int main(void)
{
	delta();
	return 0;
}
