/* Two native functions that take about a microsecond for each thousand turns. */
void spin_left(int turns)
{
	for (volatile int i = 0; i < turns; i++)
		continue;
}

void spin_right(int turns)
{
	for (volatile int i = turns; i > 0; i--)
		continue;
}
