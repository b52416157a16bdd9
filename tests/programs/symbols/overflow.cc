/* Reads past the end of an array, for AddressSanitizer to report. */
namespace shop
{
static inline __attribute__((always_inline)) int peek(const int *items, int index)
{
	return items[index]; // the bad read
}

__attribute__((noinline)) int total(const int *items, int count)
{
	return peek(items, count) + 1; // the inlined call
}
} // namespace shop

int main(int count, char **)
{
	int *items = new int[count];
	int result = shop::total(items, count);
	delete[] items;
	return result;
}
