/* A small stand-in for a module, with code in three sections. */
volatile int netdrv_state;

__attribute__((noipa)) void netdrv_poll(void)
{
	netdrv_state = 1; /* poll */
}

__attribute__((noipa, section(".text.unlikely"))) void netdrv_fail(void)
{
	netdrv_state = 2; /* fail */
}

__attribute__((noipa, section(".init.text"))) void netdrv_init(void)
{
	netdrv_state = 3; /* init */
}
