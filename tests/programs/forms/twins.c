/* Two functions with the same code, for a linker to fold. The test knows their lines. */
volatile int input;

__attribute__((noinline)) int first_twin(int value)
{
	return value * 7 + input;
}

__attribute__((noinline)) int second_twin(int value)
{
	return value * 7 + input;
}

int main(void)
{
	return first_twin(input) + second_twin(input);
}
