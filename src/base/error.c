#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct symv_error {
	enum symv_error_code code;
	int errnum;
	const char *message;
};

static const struct symv_error no_memory = { SYMV_ERROR_NO_MEMORY, 0, "out of memory" };

struct symv_error *error_no_memory(void)
{
	return (struct symv_error *)&no_memory;
}

/* The message is `parts` joined, with the formatted text in place of the NULL one. */
printf_like(4, 0) static struct symv_error *compose(enum symv_error_code code, int errnum,
						    const char *const parts[static 4], const char *format, va_list args)
{
	char *formatted;
	if (vasprintf(&formatted, format, args) < 0)
		return error_no_memory();
	auto_free char *text = formatted;
	size_t size = 1;
	for (size_t i = 0; i < 4; i++)
		size += strlen(parts[i] ? parts[i] : text);
	struct symv_error *err = malloc(sizeof(*err) + size);
	if (!err)
		return error_no_memory();
	char *end = (char *)(err + 1);
	*err = (struct symv_error){ code, errnum, end };
	for (size_t i = 0; i < 4; i++)
		end = stpcpy(end, parts[i] ? parts[i] : text);
	return err;
}

#define COMPOSE(code, errnum, ...) \
	({ \
		va_list args; \
		va_start(args, format); \
		struct symv_error *composed = \
			compose(code, errnum, (const char *const[]){ __VA_ARGS__ }, format, args); \
		va_end(args); \
		composed; \
	})

struct symv_error *error_new(enum symv_error_code code, const char *format, ...)
{
	return COMPOSE(code, 0, NULL, "", "", "");
}

struct symv_error *error_os(int errnum, const char *format, ...)
{
	char storage[128];
	const char *cause = strerror_r(errnum, storage, sizeof(storage));
	return COMPOSE(SYMV_ERROR_OS, errnum, NULL, ": ", cause, "");
}

struct symv_error *error_corrupt(const char *file, uint64_t offset, const char *format, ...)
{
	char place[40];
	snprintf(place, sizeof(place), " at offset 0x%" PRIx64, offset);
	return COMPOSE(SYMV_ERROR_CORRUPT, 0, file, ": ", NULL, place);
}

struct symv_error *error_context(struct symv_error *err, const char *format, ...)
{
	auto_error struct symv_error *cause = err;
	return COMPOSE(cause->code, cause->errnum, NULL, ": ", cause->message, "");
}

struct symv_error *error_remedy(struct symv_error *err, const char *format, ...)
{
	auto_error struct symv_error *cause = err;
	return COMPOSE(cause->code, cause->errnum, cause->message, "; ", NULL, "");
}

enum symv_error_code symv_error_code(const struct symv_error *error)
{
	return error->code;
}

int symv_error_errno(const struct symv_error *error)
{
	return error->errnum;
}

const char *symv_error_message(const struct symv_error *error)
{
	return error->message;
}

void symv_error_destroy(struct symv_error *error)
{
	if (error != &no_memory)
		free(error);
}
