/* Needs no C library, so that it builds for any machine. Each via_NAME makes one call, to NAME. */
#define CALLER(name) \
	int name(int); \
	int via_##name(int value) \
	{ \
		return name(value) + 1; \
	}

CALLER(alpha)
CALLER(beta)
CALLER(gamma_)
CALLER(address_taken)

/* Linkers give a function whose address is also taken a stub of another kind. */
void *take_address(void)
{
	return (void *)address_taken;
}
