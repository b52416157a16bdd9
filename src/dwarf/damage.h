/* Damage travels as an error up to the unit that it touches, and ends there as the reader's one warning. */
#pragma once

#include "base/error.h"

#define damage(...) error_new(SYMV_ERROR_CORRUPT, __VA_ARGS__)

/* Keeps the loss with the lowest position, so that the warning does not depend on the order of threads. */
struct loss_log {
	pthread_mutex_t lock;
	struct symv_error *first;
	uint64_t position;
	bool any;
};

/* Consumes `err`, except that running out of memory is no loss to note and is given back. */
static inline must_check struct symv_error *loss_note(struct loss_log *log, uint64_t position, struct symv_error *err)
{
	if (!err || symv_error_code(err) == SYMV_ERROR_NO_MEMORY)
		return err;
	hold_lock(&log->lock);
	if (log->any && (!log->first || log->position <= position)) {
		symv_error_destroy(err);
		return NULL;
	}
	symv_error_destroy(log->first);
	log->first = err;
	log->position = position;
	log->any = true;
	return NULL;
}
