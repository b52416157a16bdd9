/* A module that warns as it loads. BUILD moves its lines and changes a constant, and leaves every size as it is. */
#include <linux/module.h>

static volatile int state;

#if BUILD == 1
#line 100
#elif BUILD == 2
#line 200
#else
#line 300
#endif
static noinline void complain(void)
{
	state = BUILD;
	WARN_ON(state);
	state = 0;
}

static int start(void)
{
	complain();
	return state;
}

static void stop(void)
{
}

module_init(start);
module_exit(stop);
MODULE_LICENSE("GPL");
