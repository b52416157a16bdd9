/* Making errors. A message is one line: the file, the cause and, after a semicolon, the remedy. */
#pragma once

#include "base/scope.h"
#include "symvault.h"

#define error_maker must_check __attribute__((cold, returns_nonnull))

/* Needs no memory itself. */
error_maker struct symv_error *error_no_memory(void);
error_maker printf_like(2, 3) struct symv_error *error_new(enum symv_error_code code, const char *format, ...);
/* "MESSAGE: No such file or directory" */
error_maker printf_like(2, 3) struct symv_error *error_os(int errnum, const char *format, ...);
/* "FILE: MESSAGE at offset 0x40" */
error_maker printf_like(3, 4) struct symv_error *error_corrupt(const char *file, uint64_t offset, const char *format,
							       ...);
/* These consume `err`, and give "CONTEXT: MESSAGE" and "MESSAGE; REMEDY". */
error_maker printf_like(2, 3) struct symv_error *error_context(struct symv_error *err, const char *format, ...);
error_maker printf_like(2, 3) struct symv_error *error_remedy(struct symv_error *err, const char *format, ...);

DEFINE_SCOPED(struct symv_error, symv_error_destroy)
#define auto_error scoped(symv_error_destroy_scoped)

/* Returns from the calling function if the call fails. Scope guards release what it holds. */
#define TRY(call) \
	do { \
		struct symv_error *failure_ = (call); \
		if (unlikely(failure_)) \
			return failure_; \
	} while (0)
