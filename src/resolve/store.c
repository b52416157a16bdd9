/* The public store, and the rule for option structs. */
#include "store/store.h"

#include "base/threads/parallel.h"
#include "resolve/capture.h"

enum {
	/* Anything larger is an uninitialized size, and must not be read to its end. */
	MAX_OPTIONS_SIZE = 4096,
};

static struct symv_error *error_unknown_option(const char *type_name)
{
	return error_new(SYMV_ERROR_UNSUPPORTED, "struct %s sets an option that symvault %s lacks; upgrade the library",
			 type_name, symv_version());
}

struct symv_error *options_check_flags(const char *type_name, uint64_t flags, uint64_t known)
{
	return flags & ~known ? error_unknown_option(type_name) : NULL;
}

struct symv_error *options_copy(const void *given, const char *type_name, size_t size, void *ret)
{
	memset(ret, 0, size);
	if (!given)
		return NULL;
	size_t given_size = *(const size_t *)given;
	if (given_size < sizeof(given_size) || given_size > MAX_OPTIONS_SIZE || given_size % sizeof(given_size))
		return error_new(SYMV_ERROR_INVALID, "struct %s has a wrong size; set .size = sizeof(struct %s)",
				 type_name, type_name);
	for (size_t i = size; i < given_size; i++)
		if (((const uint8_t *)given)[i])
			return error_unknown_option(type_name);
	memcpy(ret, given, MIN(size, given_size));
	return NULL;
}

struct symv_error *symv_store_create(const struct symv_store_opts *given, struct symv_store **ret)
{
	struct symv_store_opts opts;
	TRY(options_copy(given, "symv_store_opts", sizeof(opts), &opts));
	TRY(options_check_flags("symv_store_opts", opts.flags, SYMV_STORE_READ_FILES));
	auto_symv_store struct symv_store *store = malloc(sizeof(*store));
	if (!store)
		return error_no_memory();
	opts.threads = opts.threads ? opts.threads : parallel_cpu_count();
	*store = (struct symv_store){
		.notices = { opts.warn, opts.progress, opts.context, PTHREAD_MUTEX_INITIALIZER },
		.threads = opts.threads,
		.access = opts.flags & SYMV_STORE_READ_FILES ? BLOB_READ : BLOB_MAP,
	};
	TRY(store_create(&opts, &store->notices, &store->files));
	*ret = take_ptr(store);
	return NULL;
}

void symv_store_destroy(struct symv_store *store)
{
	if (!store)
		return;
	if (store->files)
		store_destroy(store->files);
	table_cache_release(&store->kernel_tables);
	free(store);
}
