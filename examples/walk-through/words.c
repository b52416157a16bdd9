/* Counts the words of a text. It is slower than it should be, and docs/walk-through.md finds out why. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	TEXT_SIZE = 200000,
	BUCKETS = 4096,
	PASSES = 4,
};

static unsigned int counts[BUCKETS];

static void make_text(char *text)
{
	for (size_t i = 0; i < TEXT_SIZE; i++)
		text[i] = "Etaoin Shrdlu "[random() % 14];
}

static void lower_case(char *text)
{
	for (size_t i = 0; i < strlen(text); i++)
		text[i] = (char)tolower((unsigned char)text[i]);
}

static void count_words(char *text)
{
	for (const char *word; (word = strsep(&text, " "));) {
		unsigned int hash = 0;
		for (const char *letter = word; *letter; letter++)
			hash = hash * 31 + (unsigned char)*letter;
		counts[hash % BUCKETS]++;
	}
}

int main(void)
{
	static char text[TEXT_SIZE + 1];
	for (int pass = 0; pass < PASSES; pass++) {
		make_text(text);
		lower_case(text);
		count_words(text);
	}
	printf("%u\n", counts['a']);
	return 0;
}
