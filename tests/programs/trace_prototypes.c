/* Compiled for its BTF, which stands for that of a kernel. */
struct file;
typedef unsigned long size;
typedef struct {
	unsigned int value;
} user_id;
struct pair {
	long first, second;
};
struct triple {
	long first, second, third;
};
enum mode {
	MODE_READ = 1,
	MODE_WRITE = 2,
};

long read_file(const struct file *file, size count)
{
	return 0;
}

long set_mode(enum mode mode, int folder, _Bool force)
{
	return 0;
}

long by_value(user_id user, struct pair pair, long last)
{
	return 0;
}

long large(long first, struct triple triple, long last)
{
	return 0;
}

long many(long a, long b, long c, long d, long e, long f, long g)
{
	return 0;
}

long nothing(void)
{
	return 0;
}
