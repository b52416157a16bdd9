#include "input/input.h"

#include <stdarg.h>
#include <stdio.h>

void *input_allocate(size_t size, const struct input_ops *ops, const char *name, struct notices *notices)
{
	auto_free struct input *input = calloc(1, size);
	if (!input)
		return NULL;
	input->ops = ops;
	input->notices = notices;
	input->recording.name = arena_string(&input->arena, span_of_string(name));
	return input->recording.name ? take_ptr(input) : NULL;
}

void input_destroy(struct input *input)
{
	if (!input)
		return;
	input->ops->destroy(input);
	arena_release(&input->arena);
	free(input);
}

static void keep_damage(struct input *input, const char *prefix, const char *separator, const char *text)
{
	hold_lock(&input->lock);
	if (input->recording.damage)
		return;
	/* A very long path must not crowd out the cause. */
	snprintf(input->damage, sizeof(input->damage), "%.200s%s%.300s", prefix, separator, text);
	input->recording.damage = input->damage;
}

void input_note_damage(struct input *input, const char *format, ...)
{
	char text[sizeof(input->damage)];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	keep_damage(input, input->recording.name, ": ", text);
}

struct symv_error *input_absorb_damage(struct input *input, struct symv_error *err)
{
	if (!err || symv_error_code(err) != SYMV_ERROR_CORRUPT)
		return err;
	keep_damage(input, "", "", symv_error_message(err));
	symv_error_destroy(err);
	return NULL;
}
