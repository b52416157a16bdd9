/* The debug file of the kernel or of a module, asked in the terms of the running code. */
#pragma once

#include "kernel/names/sources.h"

struct kernel_debug;

struct kernel_debug_or_reason {
	struct kernel_debug *debug; /* NULL if there is no file that belongs to the object */
	enum symv_evidence evidence;
	enum symv_reason reason; /* id-mismatch if a file was refused, and otherwise none */
};

/* `symbols` check and place a file where IDs and section addresses are lacking. */
must_check struct symv_error *kernel_debug_open(const struct symv_object *object, const struct kernel_symbols *symbols,
						struct kernel_debug_or_reason *ret);
void kernel_debug_destroy(struct kernel_debug *debug);

/* As in struct namer_ops. */
void kernel_debug_place(const struct kernel_debug *debug, object_offset offset, struct file_place *ret);
must_check struct symv_error *kernel_debug_name(struct kernel_debug *debug, const object_offset *offsets, size_t count,
						const struct naming_request *request, struct naming *ret);
must_check struct symv_error *kernel_debug_find(struct kernel_debug *debug, struct span name, name_match_visitor *visit,
						void *context);
/* As kernel_follows_tracepoint(). */
must_check struct symv_error *kernel_debug_follows_tracepoint(struct kernel_debug *debug, object_offset offset,
							      bool *ret);
