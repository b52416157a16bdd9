/* A namer gives the names in one object, whatever they come from. The caller serializes calls on one namer. */
#pragma once

#include "base/naming.h"
#include "model/object.h"

struct namer;
struct names;
struct symv_object;

/* An offset in the terms of the object's files. */
struct file_place {
	struct names *names; /* NULL if no file describes it; the namer's own */
	elf_vaddr address;
};

struct namer_ops {
	/* The offsets ascend and differ, and `ret` is zeroed. Both one huge call and many tiny ones must be fast. */
	struct symv_error *(*name)(struct namer *namer, const object_offset *offsets, size_t count,
				   const struct naming_request *request, struct naming *ret);
	/* Each function or variable of this name or a variant of it. A match's position is an object_offset. May be
	 * NULL. */
	struct symv_error *(*find)(struct namer *namer, struct span name, name_match_visitor *visit, void *context);
	void (*destroy)(struct namer *namer);
	/* The function that the call which ends at this byte names, or NULL. May be NULL. */
	struct symv_error *(*callee)(struct namer *namer, object_offset call, const char **ret);
	/* `ret` is zeroed. May be NULL. */
	struct symv_error *(*place)(struct namer *namer, object_offset offset, struct file_place *ret);
};

struct namer {
	const struct namer_ops *ops;
	enum symv_evidence evidence; /* what ties these names to the object; the mapping's can weaken it */
	bool lacks_witness;          /* on snapshot evidence, its address may long have been another's */
};

/* Either a namer, or the reason why the object has no names. */
struct namer_or_reason {
	struct namer *namer;
	enum symv_reason reason;
};

/*
 * A file that is missing, foreign or damaged is a reason, with a warning if the user can act on it. An error is for
 * what should end the whole job, such as no memory. Different objects are opened on different threads at once.
 */
typedef struct symv_error *namer_opener(const struct symv_object *object, struct namer_or_reason *ret);

/* Opens the object's namer on first use, and asks it. */
must_check struct symv_error *object_place(const struct symv_object *object, object_offset offset,
					   struct file_place *ret);

namer_opener namer_open_elf;    /* OBJECT_ELF, OBJECT_VDSO and OBJECT_GIVEN_ELF */
namer_opener namer_open_jit;    /* OBJECT_PERF_MAP and OBJECT_JITDUMP */
namer_opener namer_open_kernel; /* the kernel, modules, BPF code and stubs */
