/* The library that call_chains.c loads. */
static volatile long sink;

__attribute__((noinline)) void plugin_work(void)
{
	for (int i = 0; i < 200; i++)
		sink += i;
}

/* It calls through the library's own PLT. */
void plugin_entry(void)
{
	for (int i = 0; i < 200; i++)
		plugin_work();
	sink++;
}
